UPDATE page SET slug = 'team' WHERE id = 1;
