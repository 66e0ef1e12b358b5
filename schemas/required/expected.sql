SELECT 'required', p.id, jsonb_build_object('name', p.name, 'owner', o.name)
FROM product p JOIN owner o ON o.id = owner_id WHERE deleted_at IS NULL
