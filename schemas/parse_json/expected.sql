SELECT 'parse_json', id, jsonb_build_object('body',
  (SELECT jsonb_agg((line - 'stops') || stop)
   FROM jsonb_array_elements(body::jsonb -> 'lines') line, jsonb_array_elements(line -> 'stops') stop))
FROM timetable
