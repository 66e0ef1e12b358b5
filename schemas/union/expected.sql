SELECT 'help', slug, to_jsonb(guide) FROM guide
UNION ALL
SELECT 'help', slug, to_jsonb(video) FROM video
