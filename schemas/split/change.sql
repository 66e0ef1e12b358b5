UPDATE plant SET stock = CASE id WHEN 1 THEN 0 ELSE stock + 5 END;
