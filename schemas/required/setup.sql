CREATE TABLE owner (id int PRIMARY KEY, name text, deleted_at timestamptz);
CREATE TABLE product (id int PRIMARY KEY, name text, owner_id int REFERENCES owner);
CREATE INDEX ON product (owner_id);
INSERT INTO owner VALUES (1, 'Ann', NULL), (2, 'Bo', '2024-05-01');
INSERT INTO product VALUES (1, 'Kettle', 1), (2, 'Lamp', 2), (3, 'Stool', NULL);
