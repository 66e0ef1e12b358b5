SELECT 'plants', id, to_jsonb(plant) FROM plant
UNION ALL
SELECT 'sold_out', id, jsonb_build_object('name', name) FROM plant WHERE stock = 0
