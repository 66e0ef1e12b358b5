SELECT 'tenants', tenant || '|' || id, jsonb_build_object(
  'item', item, 'country', (SELECT name FROM country WHERE id = country_id), 'tenant', tenant)
FROM all_sales()
