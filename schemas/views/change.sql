UPDATE room SET name = 'Main hall';
UPDATE talk SET cancelled = true WHERE id = 2;
