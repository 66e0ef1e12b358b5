CREATE TABLE room (id int PRIMARY KEY, name text);
CREATE TABLE talk (id int PRIMARY KEY, room_id int REFERENCES room, title text, cancelled boolean);
CREATE VIEW programme AS
  SELECT t.id, t.title, r.name AS room FROM talk t JOIN room r ON r.id = t.room_id WHERE NOT t.cancelled;
INSERT INTO room VALUES (1, 'Hall A');
INSERT INTO talk VALUES (1, 1, 'Opening', false), (2, 1, 'Lightning talks', false);
