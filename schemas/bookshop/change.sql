BEGIN;
UPDATE author SET name = 'Mary Shelley' WHERE id = 1;
UPDATE book SET price = 6.99 WHERE title = 'Frankenstein';
INSERT INTO review (book_id, stars, body) VALUES (1, 5, 'It''s alive!');
COMMIT;
