SELECT 'explode', s.id || '|' || row_number() OVER (PARTITION BY s.id ORDER BY r.id),
  jsonb_build_object('name', name, 'day', day, 'celsius', celsius)
FROM station s JOIN reading r ON r.station_id = s.id
