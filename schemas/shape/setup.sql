CREATE TABLE station (id int PRIMARY KEY, name text);
CREATE TABLE reading (id int PRIMARY KEY, station_id int REFERENCES station, day date, celsius int);
CREATE INDEX ON reading (station_id);
INSERT INTO station VALUES (1, 'Harbour'), (2, 'Summit');
INSERT INTO reading VALUES (1, 1, '2025-03-01', 8), (2, 1, '2025-03-02', 11), (3, 1, '2025-03-03', 9);
