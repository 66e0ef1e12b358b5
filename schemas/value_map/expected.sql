SELECT 'value_map', id,
  jsonb_build_object('stage', CASE stage WHEN 1 THEN 'packed' WHEN 2 THEN 'shipped' ELSE 'unknown' END)
FROM parcel
