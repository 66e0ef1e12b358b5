-- The publication named $1, whether or not it exists.
SELECT json_build_object(
    'name', given.name, 'oid', p.oid::int8, 'revision', p.xmin::text,
    'alterable', coalesce(pg_has_role(p.pubowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE')),
    'has_our_options', coalesce(p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot
                                AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's', false),
    'comment', obj_description(p.oid, 'pg_publication'),
    'tables', ARRAY(SELECT json_build_array(prrelid::int8, prrelid::regclass::text)
                    FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY prrelid)
)::text
FROM (SELECT $1::text AS name) given LEFT JOIN pg_publication p ON p.pubname = given.name
