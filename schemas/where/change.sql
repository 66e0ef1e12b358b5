UPDATE article SET status = CASE id WHEN 3 THEN 'withdrawn' ELSE 'live' END;
UPDATE comment SET spam = true WHERE id = 2;
