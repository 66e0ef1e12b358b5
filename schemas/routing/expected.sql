SELECT 'routing', id, to_jsonb(note) FROM note
