SELECT 'views', id, to_jsonb(programme) FROM programme
