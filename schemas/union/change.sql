INSERT INTO video VALUES ('sowing', 'Sowing in trays', 7);
