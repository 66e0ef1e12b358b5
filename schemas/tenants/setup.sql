CREATE TABLE country (id int PRIMARY KEY, name text);
INSERT INTO country VALUES (1, 'Peru');
CREATE PROCEDURE open_shop(shop text) LANGUAGE plpgsql AS $$ BEGIN EXECUTE format(
  'CREATE SCHEMA %1$I;
   CREATE TABLE %1$I.sale (id int PRIMARY KEY, item text, country_id int REFERENCES public.country);
   INSERT INTO %1$I.sale VALUES (1, ''tea'', 1)', shop);
END $$;
CALL open_shop('shop_ann');
CALL open_shop('shop_bob');

-- Only expected.sql reads this.
CREATE FUNCTION all_sales() RETURNS TABLE (tenant text, id int, item text, country_id int) LANGUAGE plpgsql AS $$ BEGIN
  FOR tenant IN SELECT nspname FROM pg_namespace WHERE nspname LIKE 'shop\_%' LOOP
    RETURN QUERY EXECUTE format('SELECT %1$L::text, id, item, country_id FROM %1$I.sale', tenant);
  END LOOP;
END $$;
