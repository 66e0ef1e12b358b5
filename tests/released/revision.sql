-- A record's `revision`, as released. It hashes oids and transaction ids, which differ on every server.
-- This covers plain tables whose every column is used, with built-in types.
CREATE FUNCTION pg_temp.digest(text) RETURNS text
    RETURN left(encode(sha256(convert_to($1, 'UTF8')), 'hex'), 32);

CREATE FUNCTION pg_temp.revision(fingerprint text, tables regclass[]) RETURNS text
BEGIN ATOMIC
    WITH columns AS (
        SELECT attrelid, attname, attnum, atttypid, xmin::text AS made
        FROM pg_attribute WHERE attrelid = ANY (tables) AND attnum > 0
    ), relations AS (
        SELECT string_agg(format('%s Some(Some(%s)) %s None None;%s', prrelid, entry.oid,
            coalesce((SELECT format('Some(["%s"])', attname) FROM pg_index JOIN columns ON attrelid = indrelid
                      WHERE indrelid = prrelid AND indisprimary AND attnum = indkey[0]), 'None'),
            (SELECT string_agg(format('"%s" %s %s;', attname, attnum, made), '' ORDER BY attnum)
             FROM columns WHERE attrelid = prrelid)), '' ORDER BY prrelid) AS described
        FROM pg_publication_rel entry WHERE prrelid = ANY (tables)
    ), types AS (
        SELECT repeat('None None;', count(DISTINCT type)::int) AS described
        FROM columns JOIN pg_type ON oid = atttypid, unnest(ARRAY[oid, nullif(typelem, 0)]) type
    )
    SELECT pg_temp.digest(format('%s %s Some("%s")', fingerprint,
        pg_temp.digest(relations.described || types.described), pg_publication.xmin))
    FROM relations, types, pg_publication;
END;
