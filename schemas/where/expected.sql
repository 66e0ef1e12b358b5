SELECT 'where', id, jsonb_build_object('title', title,
  'comments', (SELECT jsonb_agg(body ORDER BY id) FROM comment WHERE article_id = a.id AND NOT spam))
FROM article a WHERE status = 'live'
