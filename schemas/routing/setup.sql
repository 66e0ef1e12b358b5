CREATE TABLE note (id int PRIMARY KEY, customer text NOT NULL, body text);
INSERT INTO note VALUES (1, 'north', 'Call back'), (2, 'south', 'Send a quote');
