CALL open_shop('shop_cy');
DROP SCHEMA shop_ann CASCADE;
