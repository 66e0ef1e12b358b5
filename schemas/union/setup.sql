CREATE TABLE guide (slug text PRIMARY KEY, title text);
CREATE TABLE video (slug text PRIMARY KEY, title text, minutes int);
INSERT INTO guide VALUES ('pruning', 'How to prune');
INSERT INTO video VALUES ('grafting', 'Grafting apples', 12);
