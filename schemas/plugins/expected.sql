SELECT 'plugins', id, jsonb_build_object('id', id, 'name', name, 'available', stock > 0) FROM plant
