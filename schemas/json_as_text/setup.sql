CREATE TABLE survey (id int PRIMARY KEY, answers jsonb);
INSERT INTO survey VALUES (1, '{"pets": true}'), (2, '{"pets": {"cats": 1}}');
