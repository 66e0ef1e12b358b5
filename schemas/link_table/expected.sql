SELECT 'link_table', id, jsonb_build_object('title', title,
  'tags', (SELECT jsonb_agg(name ORDER BY tag.id) FROM tag JOIN tagging ON tag_id = tag.id
           WHERE taggable_type = 'Post' AND taggable_id = post.id))
FROM post
