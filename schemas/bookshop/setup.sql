CREATE TABLE author (id int PRIMARY KEY, name text NOT NULL, born int);
CREATE TABLE book (
  id int PRIMARY KEY,
  author_id int NOT NULL REFERENCES author,
  isbn text NOT NULL,
  title text NOT NULL,
  published int,
  price numeric(6, 2) NOT NULL
);
CREATE TABLE review (
  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  book_id int NOT NULL REFERENCES book ON DELETE CASCADE,
  stars int NOT NULL,
  body text
);
CREATE TABLE genre (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE book_genre (
  book_id int REFERENCES book ON DELETE CASCADE,
  genre_id int REFERENCES genre,
  PRIMARY KEY (book_id, genre_id)
);
CREATE INDEX ON book (author_id);
CREATE INDEX ON review (book_id);
CREATE INDEX ON book_genre (genre_id);

INSERT INTO author VALUES (1, 'Mary Godwin', 1797), (2, 'Jane Austen', 1775), (3, 'Jules Verne', 1828);
-- The ISBNs and reviews are made up.
INSERT INTO book VALUES
  (1, 1, '978-0-00-000001-9', 'Frankenstein', 1818, 9.50),
  (2, 1, '978-0-00-000002-6', 'The Last Man', 1826, 12.00),
  (3, 2, '978-0-00-000003-3', 'Emma', 1815, 8.25),
  (4, 2, '978-0-00-000004-0', 'Persuasion', 1817, 7.75),
  (5, 3, '978-0-00-000005-7', 'Around the World in Eighty Days', 1872, 10.00);
INSERT INTO review (book_id, stars, body) VALUES
  (1, 4, 'Sadder than the films.'), (3, 5, 'Very funny.'), (5, 3, 'No balloon after all.');
INSERT INTO genre VALUES (1, 'gothic'), (2, 'science fiction'), (3, 'romance'), (4, 'adventure');
INSERT INTO book_genre VALUES (1, 1), (1, 2), (2, 2), (3, 3), (4, 3), (5, 4);
