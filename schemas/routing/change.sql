UPDATE note SET customer = 'west' WHERE id = 1;
