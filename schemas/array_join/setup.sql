CREATE TABLE amenity (id int PRIMARY KEY, name text);
CREATE TABLE cabin (id int PRIMARY KEY, name text, amenity_ids int[]);
CREATE INDEX ON cabin USING gin (amenity_ids);
INSERT INTO amenity VALUES (1, 'stove'), (2, 'sauna'), (3, 'boat');
INSERT INTO cabin VALUES (1, 'Lakeside', '{1,3}'), (2, 'Ridge', '{1,2}');
