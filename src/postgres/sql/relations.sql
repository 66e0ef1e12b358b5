-- The relations named by schemas $1 and names $2, with their partitions and what their views read.
WITH RECURSIVE edge AS NOT MATERIALIZED (
    SELECT i.inhparent AS parent, i.inhrelid AS child, true AS inherits
    FROM pg_inherits i WHERE NOT i.inhdetachpending
    UNION ALL
    SELECT r.ev_class, d.refobjid, false
    FROM pg_rewrite r
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    WHERE r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> r.ev_class
), wanted AS (
    SELECT c.oid
    FROM unnest($1::text[], $2::text[]) given (home, name)
    JOIN pg_namespace n ON n.nspname = given.home
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = given.name
    UNION
    SELECT e.child FROM wanted w, LATERAL (SELECT child FROM edge WHERE parent = w.oid OFFSET 0) e
)
SELECT json_build_object(
    'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'kind', c.relkind,
    'identity', c.relreplident, 'unlogged', c.relpersistence = 'u', 'populated', c.relispopulated,
    'partition_file', CASE WHEN c.relispartition THEN c.relfilenode::int8 END,
    'ranged_by', (SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = c.oid AND partstrat <> 'h'),
    'attachment', (SELECT string_agg(i.xmin::text, ' ' ORDER BY i.inhseqno) FROM pg_inherits i WHERE i.inhrelid = c.oid),
    'owned', pg_has_role(c.relowner, 'USAGE'),
    'maintainable', CASE WHEN current_setting('server_version_num')::int >= 170000
                         THEN has_table_privilege(c.oid, 'MAINTAIN') ELSE pg_has_role(c.relowner, 'USAGE') END,
    'readable', has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
    'rows_hidden', row_security_active(c.oid),
    'children', ARRAY(SELECT child::int8 FROM edge WHERE parent = c.oid AND inherits ORDER BY 1),
    'sources', ARRAY(SELECT DISTINCT child::int8 FROM edge WHERE parent = c.oid AND NOT inherits ORDER BY 1),
    'query_tree', (SELECT r.ev_action::text FROM pg_rewrite r WHERE r.ev_class = c.oid AND r.ev_type = '1'),
    'calls', (SELECT json_object_agg(p.proname, json_build_object(
                  'built_in', p.pronamespace = 'pg_catalog'::regnamespace, 'volatility', p.provolatile) ORDER BY p.oid)
              FROM pg_proc p WHERE p.oid IN (
                  SELECT (regexp_matches(r.ev_action::text, ':(?:op)?funcid ([0-9]+)', 'g'))[1]::oid
                  FROM pg_rewrite r WHERE r.ev_class = c.oid AND r.ev_type = '1')),
    'columns', ARRAY(
        SELECT json_build_object(
            'name', a.attname, 'number', a.attnum, 'type_oid', a.atttypid::int8, 'modifier', a.atttypmod,
            'declared', format_type(a.atttypid, a.atttypmod), 'generated', a.attgenerated, 'revision', a.xmin::text,
            'collation', a.attcollation::int8,
            'not_null', a.attnotnull,
            'loose_collation', (SELECT o.oid::regcollation::text FROM pg_collation o
                                WHERE o.oid = a.attcollation AND NOT o.collisdeterministic))
        FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum),
    'foreign_keys', ARRAY(
        SELECT json_build_object(
            'references', k.confrelid::int8,
            'columns', ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = number)
                             FROM unnest(k.conkey) number),
            'referenced', ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = number)
                                FROM unnest(k.confkey) number))
        FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'f' ORDER BY k.oid),
    'indexes', ARRAY(
        SELECT json_build_object(
            'name', x.relname, 'primary', i.indisprimary, 'unique', i.indisunique, 'deferrable', NOT i.indimmediate,
            'replica_identity', i.indisreplident, 'inverted', x.relam = (SELECT oid FROM pg_am WHERE amname = 'gin'),
            'columns', ARRAY(SELECT coalesce((SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = number), '')
                             FROM unnest((i.indkey::int2[])[0:i.indnkeyatts - 1]) number))
        FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
        WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL ORDER BY x.oid),
    -- Columns that only newer servers have are read through to_jsonb.
    'publications', ARRAY(
        SELECT json_build_object(
            'publication', p.pubname, 'entry', CASE WHEN r.prrelid = c.oid THEN r.oid::int8 END,
            'publishes_updates', p.pubupdate OR p.pubdelete,
            'column_list', to_jsonb(r) ->> 'prattrs' IS NOT NULL, 'row_filter', to_jsonb(r) ->> 'prqual' IS NOT NULL,
            'generated_columns', to_jsonb(p) ->> 'pubgencols' IS NOT DISTINCT FROM 's')
        FROM pg_publication p
        LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = ANY (lineage.oids)
        WHERE p.puballtables OR r.oid IS NOT NULL /* by schema */
        ORDER BY p.oid, r.prrelid <> c.oid, r.oid)
)::text, greatest(c.reltuples::int8, pg_stat_get_live_tuples(c.oid)), c.relfilenode, c.reltoastrelid
FROM wanted w
JOIN pg_class c ON c.oid = w.oid
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid) WHERE c.relispartition) AS oids OFFSET 0) lineage
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
