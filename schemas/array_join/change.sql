UPDATE amenity SET name = 'wood stove' WHERE id = 1;
