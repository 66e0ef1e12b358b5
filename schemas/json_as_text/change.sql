INSERT INTO survey VALUES (3, '{"pets": ["dog"]}');
