UPDATE order_line SET quantity = 10 WHERE id = 1;
