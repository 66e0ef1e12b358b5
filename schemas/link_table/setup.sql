CREATE TABLE post (id int PRIMARY KEY, title text);
CREATE TABLE tag (id int PRIMARY KEY, name text);
CREATE TABLE tagging (id int PRIMARY KEY, taggable_type text, taggable_id int, tag_id int REFERENCES tag);
CREATE INDEX ON tagging (taggable_type, taggable_id);
CREATE INDEX ON tagging (tag_id);
INSERT INTO post VALUES (1, 'Tides'), (2, 'Comets');
INSERT INTO tag VALUES (1, 'sea'), (2, 'sky');
INSERT INTO tagging VALUES (1, 'Post', 1, 1), (2, 'Photo', 1, 2);
