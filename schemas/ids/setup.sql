CREATE TABLE author (id int PRIMARY KEY, name text);
CREATE TABLE page (id int PRIMARY KEY, slug text NOT NULL UNIQUE, name text);
INSERT INTO author VALUES (1, 'Ann');
INSERT INTO page VALUES (1, 'about', 'About us');
