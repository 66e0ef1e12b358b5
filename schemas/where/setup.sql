CREATE TABLE article (id int PRIMARY KEY, title text, status text);
CREATE TABLE comment (id int PRIMARY KEY, article_id int REFERENCES article, body text, spam boolean);
CREATE INDEX ON comment (article_id);
INSERT INTO article VALUES (1, 'Tides', 'live'), (2, 'Comets', 'draft'), (3, 'Moss', 'live');
INSERT INTO comment VALUES (1, 1, 'Clear, thanks', false), (2, 1, 'Cheap watches', false);
