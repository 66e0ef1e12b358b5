CREATE TABLE category (id int PRIMARY KEY, name text, parent_id int REFERENCES category);
CREATE INDEX ON category (parent_id);
INSERT INTO category VALUES (1, 'Home', NULL), (2, 'Kitchen', 1), (3, 'Pans', 2), (4, 'Woks', 3), (5, 'Camping', NULL);
