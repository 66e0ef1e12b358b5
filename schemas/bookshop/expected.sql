SELECT 'books', b.id, jsonb_build_object(
  'isbn', replace(isbn, '-', ''), 'title', title, 'year', published, 'price', price,
  'caption', concat_ws(', ', title, published),
  'author', (SELECT jsonb_build_object('name', name, 'born', born) FROM author WHERE id = b.author_id),
  'reviews', (SELECT jsonb_agg(jsonb_build_object('stars', stars, 'body', body) ORDER BY id)
              FROM review WHERE book_id = b.id),
  'genres', (SELECT jsonb_agg(name ORDER BY id) FROM genre JOIN book_genre ON genre_id = id WHERE book_id = b.id))
FROM book b
