SELECT 'calculated_columns', id, jsonb_build_object('product', product, 'total', price * quantity) FROM order_line
