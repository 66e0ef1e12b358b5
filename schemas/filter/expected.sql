SELECT 'filter', id, to_jsonb(plant) FROM plant WHERE stock > 0
