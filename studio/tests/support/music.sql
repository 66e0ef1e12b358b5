CREATE TABLE artist (id int PRIMARY KEY, name text NOT NULL, country text);
CREATE TABLE album (
  id int PRIMARY KEY,
  artist_id int NOT NULL REFERENCES artist,
  title text NOT NULL,
  release_year int,
  format text,
  price numeric(6, 2),
  credits text
);
CREATE TABLE track (id int PRIMARY KEY, album_id int NOT NULL REFERENCES album, title text, seconds int);
CREATE TABLE genre (id int PRIMARY KEY, name text);
CREATE TABLE album_genre (album_id int REFERENCES album, genre_id int REFERENCES genre, PRIMARY KEY (album_id, genre_id));
CREATE INDEX ON album (artist_id);
CREATE INDEX ON track (album_id);
CREATE INDEX ON album_genre (genre_id);

INSERT INTO artist VALUES (1, 'Harbour Lights', 'NO'), (2, 'The Paper Kilns', 'GB');
INSERT INTO album VALUES
  (1, 1, 'Low Tide', 1998, 'LP', 21.50, E'role,studio\nmixing,North Pier'),
  (2, 1, 'Night Ferry', 2011, 'CD', 12.00, E'role,studio\nmastering,Old Mill'),
  (3, 2, 'Slow Burn', 2020, 'MC', 9.90, NULL);
INSERT INTO track VALUES (1, 1, 'Sandbar', 214), (2, 1, 'Driftwood', 187), (3, 2, 'Last Crossing', 305), (4, 3, 'Embers', 242);
INSERT INTO genre VALUES (1, 'folk'), (2, 'ambient');
INSERT INTO album_genre VALUES (1, 1), (1, 2), (2, 2), (3, 1);
