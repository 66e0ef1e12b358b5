SELECT 'ids', 'author-' || id, jsonb_build_object('name', name) FROM author
UNION ALL SELECT 'ids', 'page-' || slug, jsonb_build_object('name', name) FROM page
