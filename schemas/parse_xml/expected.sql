SELECT 'parse_xml', id, jsonb_build_object('body',
  (SELECT jsonb_agg(line) FROM xmltable('/invoice/line' PASSING (body::xml)
                                        COLUMNS unit text PATH '@unit', goods text PATH 'goods') line))
FROM invoice
