CREATE TABLE stocktake (id int PRIMARY KEY, sheet text);
INSERT INTO stocktake VALUES (1, E'item;count\nbolts; 120\nwashers; 75');
