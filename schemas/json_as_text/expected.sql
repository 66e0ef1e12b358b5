SELECT 'json_as_text', id, jsonb_build_object('answers', answers::text) FROM survey
