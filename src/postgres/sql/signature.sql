-- Changes whenever the catalog rows of relations $1, types $2, functions $3 or any publication do.
SELECT count(*) || ' ' || coalesce(sum(xmin::text::int8), 0)
FROM (
    SELECT xmin FROM pg_class WHERE oid = ANY ($1::oid[])
    UNION ALL SELECT n.xmin FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY ($1)
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0
    UNION ALL SELECT xmin FROM pg_inherits WHERE inhparent = ANY ($1)
    UNION ALL SELECT xmin FROM pg_index WHERE indrelid = ANY ($1)
    UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = ANY ($1)
    UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = ANY ($1)
    UNION ALL SELECT xmin FROM pg_publication
    UNION ALL SELECT xmin FROM pg_publication_rel WHERE prrelid = ANY ($1)
    UNION ALL SELECT xmin FROM pg_type WHERE oid = ANY ($2::oid[])
    UNION ALL SELECT xmin FROM pg_enum WHERE enumtypid = ANY ($2)
    UNION ALL SELECT a.xmin FROM pg_type t JOIN pg_attribute a ON a.attrelid = t.typrelid WHERE t.oid = ANY ($2)
    UNION ALL SELECT xmin FROM pg_proc WHERE proname = ANY ($3::name[])
) rows
