UPDATE category SET parent_id = 5 WHERE name = 'Pans';
