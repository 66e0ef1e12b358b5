SELECT 'shape', id, jsonb_build_object('kind', 'weather station', 'place', jsonb_build_object('name', name),
  'temperatures', to_jsonb(ARRAY(SELECT celsius FROM reading WHERE station_id = s.id ORDER BY id)),
  'days', (SELECT jsonb_agg(jsonb_build_object('date', day) ORDER BY id) FROM reading WHERE station_id = s.id))
FROM station s
