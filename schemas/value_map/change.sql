UPDATE parcel SET stage = 2 WHERE id = 1;
