UPDATE plant SET name = 'Creeping thyme' WHERE id = 2;
