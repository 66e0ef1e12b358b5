CREATE TABLE order_line (id int PRIMARY KEY, product text, price numeric(8, 2), quantity int);
INSERT INTO order_line VALUES (1, 'candle', 2.50, 4), (2, 'lantern', 31.00, 1);
