SELECT 'exec', id, to_jsonb(plant) || jsonb_build_object('slug', replace(lower(name), ' ', '-')) FROM plant
