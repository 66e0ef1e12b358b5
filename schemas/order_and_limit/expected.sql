SELECT 'order_and_limit', id, jsonb_build_object('name', name, 'latest',
  (SELECT jsonb_agg(r) FROM (SELECT day, celsius FROM reading WHERE station_id = s.id ORDER BY day DESC LIMIT 2) r))
FROM station s
