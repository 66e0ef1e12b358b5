SELECT 'array_join', id, jsonb_build_object('name', name,
  'amenities', (SELECT jsonb_agg(name ORDER BY id) FROM amenity WHERE id = ANY (c.amenity_ids)))
FROM cabin c
