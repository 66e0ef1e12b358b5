-- The foreign keys of one table, and of the tables that refer to it.
WITH own AS (
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1::text AND c.relname = $2::text
), keys AS (
    SELECT * FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
), near AS (
    SELECT oid FROM own UNION SELECT conrelid FROM keys WHERE confrelid IN (SELECT oid FROM own)
)
SELECT json_build_object(
    'from', json_build_object('schema', fn.nspname, 'name', f.relname),
    'to', json_build_object('schema', tn.nspname, 'name', t.relname),
    'columns', pairs.columns,
    'referenced', pairs.referenced,
    'unique', uniques.within,
    'links', NOT uniques.within AND (uniques.around OR NOT EXISTS (
        SELECT FROM pg_attribute a
        WHERE a.attrelid = f.oid AND a.attnum > 0 AND NOT a.attisdropped AND NOT EXISTS (
            SELECT FROM pg_constraint o
            WHERE o.conrelid = f.oid AND o.contype IN ('p', 'f') AND a.attnum = ANY (o.conkey))))
)::text
FROM keys k
JOIN pg_class f ON f.oid = k.conrelid
JOIN pg_namespace fn ON fn.oid = f.relnamespace
JOIN pg_class t ON t.oid = k.confrelid
JOIN pg_namespace tn ON tn.oid = t.relnamespace
CROSS JOIN LATERAL (
    SELECT json_agg(fa.attname ORDER BY pair.turn) AS columns, json_agg(ta.attname ORDER BY pair.turn) AS referenced
    FROM unnest(k.conkey, k.confkey) WITH ORDINALITY AS pair (held, referenced, turn)
    JOIN pg_attribute fa ON fa.attrelid = f.oid AND fa.attnum = pair.held
    JOIN pg_attribute ta ON ta.attrelid = t.oid AND ta.attnum = pair.referenced
) pairs
CROSS JOIN LATERAL (
    SELECT coalesce(bool_or(i.indkey::int2[] <@ k.conkey), false) AS within,
           coalesce(bool_or(i.indkey::int2[] @> k.conkey), false) AS around
    FROM pg_index i WHERE i.indrelid = f.oid AND i.indisunique AND i.indpred IS NULL
) uniques
WHERE k.conrelid IN (SELECT oid FROM near)
ORDER BY fn.nspname, f.relname, k.conkey, k.conname
