-- For each of the schemas $1, a text that changes whenever the catalog rows of its tables $2 do, or
-- those of their partitions, of what their views read, or of their types. Under 0, the same for the
-- shared tables with schemas $3 and names $4, and for the publications.
WITH RECURSIVE related (home, oid) AS (
    SELECT named.home, c.oid
    FROM (SELECT home, home, name FROM unnest($1::oid[]) home, unnest($2::text[]) name
          UNION ALL
          SELECT 0, n.oid, given.name FROM unnest($3::text[], $4::text[]) given (home, name)
          JOIN pg_namespace n ON n.nspname = given.home) named (home, namespace, name),
    LATERAL (SELECT oid FROM pg_class WHERE relnamespace = named.namespace AND relname = named.name::name OFFSET 0) c
    UNION
    SELECT r.home, e.child FROM related r, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = r.oid
        UNION ALL
        SELECT d.refobjid FROM pg_rewrite w JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
        WHERE w.ev_class = r.oid AND d.refclassid = 'pg_class'::regclass OFFSET 0) e (child)
), attributes AS (
    SELECT r.home, a.* FROM related r,
    LATERAL (SELECT xmin AS stamp, atttypid FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0 OFFSET 0) a
), types (home, oid) AS (
    -- Lower ids are those of built-in types.
    SELECT home, atttypid FROM attributes WHERE atttypid >= 16384
    UNION
    SELECT types.home, part.oid FROM types JOIN pg_type t ON t.oid = types.oid, LATERAL (
        VALUES (t.typbasetype), (t.typelem) UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid) part (oid)
    WHERE part.oid >= 16384
), stamps (home, stamp) AS (
    SELECT home, stamp FROM attributes
    UNION ALL SELECT oid, xmin FROM pg_namespace WHERE oid = ANY ($1)
    UNION ALL SELECT 0, xmin FROM pg_publication
    UNION ALL SELECT r.home, s.xmin FROM related r, LATERAL (
        SELECT xmin FROM pg_class WHERE oid = r.oid
        UNION ALL SELECT xmin FROM pg_index WHERE indrelid = r.oid
        UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = r.oid
        UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = r.oid
        UNION ALL SELECT xmin FROM pg_publication_rel WHERE prrelid = r.oid OFFSET 0) s
    UNION ALL SELECT t.home, s.xmin FROM types t, LATERAL (
        SELECT xmin FROM pg_type WHERE oid = t.oid
        UNION ALL SELECT xmin FROM pg_enum WHERE enumtypid = t.oid
        UNION ALL SELECT a.xmin FROM pg_type c JOIN pg_attribute a ON a.attrelid = c.typrelid WHERE c.oid = t.oid OFFSET 0) s
)
SELECT home, count(*) || ' ' || sum(stamp::text::int8) FROM stamps GROUP BY home
