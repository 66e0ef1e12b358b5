CREATE TABLE book (id int PRIMARY KEY, title text, pages text);
CREATE TABLE review (id int PRIMARY KEY, book_id int REFERENCES book ON DELETE CASCADE, stars int);
CREATE TABLE basket (id int PRIMARY KEY, items text[]);
CREATE TABLE cat (id int PRIMARY KEY, age text);
CREATE TABLE dog (id int NOT NULL UNIQUE, age text);
CREATE TABLE device (id int PRIMARY KEY, serial uuid);
ALTER TABLE review REPLICA IDENTITY USING INDEX review_pkey;
ALTER TABLE dog REPLICA IDENTITY NOTHING;

-- A word where a number is mapped gets its document rejected.
INSERT INTO book VALUES (1, 'Emma', '474'), (2, 'Dune', '412'), (3, 'Ulysses', 'many'), (4, 'Beloved', '324');
INSERT INTO review VALUES (1, 1, 5), (2, 1, 3), (3, 2, 4), (4, 4, 1);
INSERT INTO basket SELECT n, '{1,2,3}' FROM generate_series(1, 33) n;
INSERT INTO basket VALUES (34, '{1,2,3,4,5}'), (35, '{1,some}');
INSERT INTO cat VALUES (1, '3'), (2, '11'), (3, 'old');
INSERT INTO dog VALUES (11, '2'), (12, '7'), (13, 'young');
INSERT INTO device SELECT n, md5(n::text)::uuid FROM generate_series(1, 3) n;
