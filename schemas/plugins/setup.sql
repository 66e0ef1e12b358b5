CREATE TABLE plant (id int PRIMARY KEY, name text, stock int);
INSERT INTO plant VALUES (1, 'Sea holly', 12), (2, 'Wild thyme', 0), (3, 'Red campion', 3);
