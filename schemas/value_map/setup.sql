CREATE TABLE parcel (id int PRIMARY KEY, stage int);
INSERT INTO parcel VALUES (1, 1), (2, 2), (3, 9);
