CREATE TABLE timetable (id int PRIMARY KEY, body text);
INSERT INTO timetable VALUES (1, '{"lines": [
  {"line": "red", "stops": [{"stop": "Quay"}, {"stop": "Market"}]},
  {"line": "blue", "stops": [{"stop": "Zoo"}]}]}');
