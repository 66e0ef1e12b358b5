DELETE FROM reading WHERE id = 1;
