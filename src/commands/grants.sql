-- The statements that let the role $1, which may not exist yet, replicate and read the relations $2, whose
-- columns have types from the schemas $3.
WITH RECURSIVE beneath (oid, is_needed) AS (
    SELECT unnest($2::oid[]), true
    UNION
    -- A security_invoker view reads as the role, even beneath another view.
    SELECT d.refobjid, EXISTS (
        SELECT FROM pg_options_to_table(v.reloptions)
        WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
    FROM beneath
    JOIN pg_class v ON v.oid = beneath.oid AND v.relkind = 'v'
    JOIN pg_rewrite w ON w.ev_class = v.oid
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
    WHERE d.refobjid <> v.oid
), role AS (
    SELECT given.name, r.oid, coalesce(r.rolsuper OR r.rolbypassrls, false) AS sees_all,
           coalesce(r.rolsuper OR r.rolreplication OR pg_has_role(r.oid, rds.oid, 'MEMBER'), false) AS replicates,
           rds.oid IS NOT NULL AS is_on_rds, current_setting('server_version_num')::int >= 170000 AS has_maintain
    FROM (SELECT $1::text AS name) given
    LEFT JOIN pg_roles r ON r.rolname = given.name
    LEFT JOIN pg_roles rds ON rds.rolname = 'rds_replication'
), relation AS (
    SELECT c.*, n.nspname, pg_has_role(role.oid, c.relowner, 'USAGE') IS TRUE AS is_owned
    FROM role, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid IN (SELECT oid FROM beneath WHERE is_needed)
)
SELECT statement FROM (
    SELECT 1, format('CREATE ROLE %I LOGIN; -- then set its password', name) FROM role WHERE oid IS NULL
    UNION
    SELECT 2, format(CASE WHEN is_on_rds THEN 'GRANT rds_replication TO %I;' ELSE 'ALTER ROLE %I REPLICATION;' END, name)
    FROM role WHERE NOT replicates
    UNION
    SELECT 3, format('ALTER ROLE %I BYPASSRLS;', name) FROM role, relation
    WHERE relrowsecurity AND NOT sees_all AND (relforcerowsecurity OR NOT is_owned)
    UNION
    SELECT 4, format('GRANT CONNECT ON DATABASE %I TO %I;', current_database(), name) FROM role
    WHERE has_database_privilege(oid, current_database(), 'CONNECT') IS NOT TRUE
    UNION
    SELECT 5, format('GRANT USAGE ON SCHEMA %I TO %I;', nspname, name) FROM role, pg_namespace n
    WHERE (n.oid IN (SELECT relnamespace FROM relation) OR (nspname = ANY ($3::text[]) AND nspname <> 'pg_catalog'))
        AND has_schema_privilege(role.oid, n.oid, 'USAGE') IS NOT TRUE
    UNION
    SELECT 6, format('GRANT SELECT ON %I.%I TO %I;', nspname, relname, name) FROM role, relation
    WHERE has_table_privilege(role.oid, relation.oid, 'SELECT') IS NOT TRUE
    UNION
    SELECT 7, format('ALTER MATERIALIZED VIEW %I.%I OWNER TO %I; -- to refresh it', nspname, relname, name)
    FROM role, relation WHERE relkind = 'm' AND NOT has_maintain AND NOT is_owned
    UNION
    SELECT 7, format('GRANT MAINTAIN ON %I.%I TO %I; -- to refresh it', nspname, relname, name) FROM role, relation
    WHERE relkind = 'm' AND CASE WHEN has_maintain THEN has_table_privilege(role.oid, relation.oid, 'MAINTAIN') IS NOT TRUE END
    UNION
    -- A refresh reads as the view's owner.
    SELECT 6, format('GRANT USAGE ON SCHEMA %I TO %I; GRANT SELECT ON %I.%I TO %2$I;', n.nspname, name, n.nspname, c.relname)
    FROM role, relation
    JOIN pg_rewrite w ON w.ev_class = relation.oid
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
    JOIN pg_class c ON c.oid = d.refobjid AND c.oid <> relation.oid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE relation.relkind = 'm' AND NOT has_maintain AND has_table_privilege(role.oid, c.oid, 'SELECT') IS NOT TRUE
) needed (turn, statement)
ORDER BY turn, statement
