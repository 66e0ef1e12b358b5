SELECT 'parse_csv', id, jsonb_build_object('sheet',
  (SELECT jsonb_agg(jsonb_build_object('item', split_part(line, ';', 1), 'count', trim(split_part(line, ';', 2))))
   FROM unnest((string_to_array(sheet, E'\n'))[2:]) line))
FROM stocktake
