WITH RECURSIVE line (low, high, depth) AS (
  SELECT id, parent_id, 1 FROM category
  UNION ALL SELECT low, parent_id, depth + 1 FROM line JOIN category ON id = high)
SELECT 'tree', id, jsonb_build_object('name', name,
  'above', (SELECT jsonb_agg(name ORDER BY depth) FROM line JOIN category ON id = high WHERE low = c.id),
  'below', (SELECT jsonb_agg(name ORDER BY depth, id) FROM line JOIN category ON id = low WHERE high = c.id))
FROM category c
