SELECT 'aggregate', id, jsonb_build_object('name', name, 'readings',
  (SELECT jsonb_build_object('count', count(*), 'warmest', max(celsius)) FROM reading WHERE station_id = s.id))
FROM station s
