"""The data sets that several suites share."""

from .workload import Workload, entry, many, node, one

SHAPES = ("nested", "flat")
PUBLISHERS = 500

ALBUM = """
  'id', a.id, 'reference', translate(a.serial, '-_', '/ '), 'title', a.title, 'notes', a.notes,
  'price', a.price, 'available', a.available, 'mark', a.mark, 'released', a.released,
  'heading', translate(a.serial, '-_', '/ ') || ' ' || a.title"""

RELATED = """
  'publisher', (SELECT jsonb_build_object('id', p.id, 'name', p.name, 'region', r.name)
                FROM publisher p JOIN region r ON r.id = p.region_id WHERE p.id = a.publisher_id),
  'tracks', (SELECT jsonb_agg(jsonb_build_object('minutes', minutes, 'name', name, 'mark', mark)
                              ORDER BY id) FROM track WHERE album_id = a.id),
  'genres', (SELECT jsonb_agg(g.name ORDER BY g.id)
             FROM album_genre l JOIN genre g ON g.id = l.genre_id WHERE l.album_id = a.id)"""


def catalogue(albums: int, shape: str = "nested") -> Workload:
    """A record catalogue in six tables. A nested document is made of twelve rows."""
    setup = f"""
    CREATE TABLE region AS SELECT i AS id, words(i, 1) AS name FROM generate_series(1, 50) i;
    CREATE TABLE genre AS SELECT i AS id, words(-i, 1) AS name FROM generate_series(1, 300) i;
    CREATE TABLE publisher AS
      SELECT i AS id, words(i + 50, 2) AS name, i % 50 + 1 AS region_id FROM generate_series(1, {PUBLISHERS}) i;
    CREATE TABLE album AS
      SELECT i::bigint AS id, format('REC-%s_B', i) AS serial, words(i * 2, 4) AS title,
             words(i * 2 + 1, 20) AS notes, (i::bigint * 7919 % 50000 / 100.0)::numeric(10, 2) AS price,
             i % 4 <> 0 AS available, 0 AS mark, i % {PUBLISHERS} + 1 AS publisher_id,
             timestamptz '2020-01-01Z' + i * interval '90 seconds' AS released
      FROM generate_series(1, {albums}) i;
    CREATE TABLE track AS
      SELECT i::bigint AS id, (i - 1)::bigint % {albums} + 1 AS album_id, i % 7 + 2 AS minutes,
             words(-i, 6) AS name, 0 AS mark
      FROM generate_series(1, {albums * 3}) i;
    CREATE TABLE album_genre AS
      SELECT (i / 3 + 1)::bigint AS album_id, (i / 3 * 11 + i % 3 * 47) % 300 + 1 AS genre_id
      FROM generate_series(0, {albums * 3 - 1}) i;
    ALTER TABLE region ADD PRIMARY KEY (id);
    ALTER TABLE genre ADD PRIMARY KEY (id);
    ALTER TABLE publisher ADD PRIMARY KEY (id), ADD FOREIGN KEY (region_id) REFERENCES region;
    ALTER TABLE album ADD PRIMARY KEY (id), ADD FOREIGN KEY (publisher_id) REFERENCES publisher;
    ALTER TABLE track ADD PRIMARY KEY (id), ADD FOREIGN KEY (album_id) REFERENCES album;
    ALTER TABLE album_genre ADD PRIMARY KEY (album_id, genre_id),
      ADD FOREIGN KEY (album_id) REFERENCES album, ADD FOREIGN KEY (genre_id) REFERENCES genre;
    CREATE INDEX ON album (publisher_id);
    CREATE INDEX ON track (album_id);
    CREATE INDEX ON album_genre (genre_id);
    """
    root = node(
        "album",
        "id serial title notes price available mark released",
        transform={
            "replace": {"serial": {"-": "/", "_": " "}},
            "rename": {"serial": "reference"},
            "concat": {
                "columns": ["reference", "title"],
                "destination": "heading",
                "delimiter": " ",
            },
        },
    )
    fields = ALBUM
    if shape == "nested":
        fields += "," + RELATED
        region = node("region", "name", relationship=one("scalar"))
        genres = many("scalar", through_tables=["album_genre"])
        root["children"] = [
            node("publisher", "id name", relationship=one(), children=[region]),
            node("track", "minutes name mark", label="tracks", relationship=many()),
            node("genre", "name", label="genres", relationship=genres),
        ]
    expect = f"SELECT a.id, jsonb_build_object({fields}) FROM album a"
    return Workload(setup, [entry(root)], {"": expect})


def tickets(rows: int, other_tables: int = 0) -> Workload:
    """Many narrow rows that all show one venue, among any number of tables that are not indexed."""
    setup = f"""
    CREATE TABLE venue (id int PRIMARY KEY, mark int);
    INSERT INTO venue VALUES (1, 0);
    CREATE TABLE ticket AS
      SELECT i AS id, 1 AS venue_id, 0 AS mark, words(i, 2) AS holder FROM generate_series(1, {rows}) i;
    ALTER TABLE ticket ADD PRIMARY KEY (id), ADD FOREIGN KEY (venue_id) REFERENCES venue;
    CREATE INDEX ON ticket (venue_id);
    SET synchronous_commit = off;
    SELECT format('CREATE TABLE other_%s (id int PRIMARY KEY, parent_id int REFERENCES other_%s,
                   name varchar(80), made timestamptz)', i, greatest(1, i / 2))
    FROM generate_series(1, {other_tables}) i \\gexec
    """
    venue = node("venue", "mark", relationship=one())
    expect = """
    SELECT t.id, jsonb_build_object('id', t.id, 'mark', t.mark, 'holder', t.holder,
                                    'venue', jsonb_build_object('mark', v.mark))
    FROM ticket t JOIN venue v ON v.id = t.venue_id"""
    root = node("ticket", "id mark holder", children=[venue])
    return Workload(setup, [entry(root)], {"": expect})
