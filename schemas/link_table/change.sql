UPDATE tagging SET taggable_type = 'Post', taggable_id = 2 WHERE id = 2;
