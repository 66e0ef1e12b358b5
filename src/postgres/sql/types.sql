-- The types $1 and all that they are made of.
WITH RECURSIVE wanted AS (
    SELECT unnest($1::oid[]) AS oid
    UNION
    SELECT part.oid FROM wanted w, LATERAL (
        SELECT unnest(ARRAY[t.typbasetype, t.typelem]
                      || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0))
        FROM pg_type t WHERE t.oid = w.oid) part (oid)
)
SELECT json_build_object(
    'oid', t.oid::int8, 'schema', n.nspname, 'name', t.typname, 'cast', format_type(t.oid, -1),
    'base', nullif(t.typbasetype, 0)::int8,
    'element', (SELECT e.oid::int8 FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid),
    'labels', CASE WHEN t.typtype = 'e' THEN ARRAY(
        SELECT json_build_array(oid::int8, enumlabel) FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid) END,
    'attributes', CASE WHEN t.typtype = 'c' THEN ARRAY(
        SELECT json_build_array(attname, atttypid::int8) FROM pg_attribute
        WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) END,
    'casts_to_json', EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid AND casttarget = 'json'::regtype)
)::text
FROM wanted w JOIN pg_type t ON t.oid = w.oid JOIN pg_namespace n ON n.oid = t.typnamespace
