-- One JSON document for each table in $1. It takes no lock on them, so that a migration of one
-- table never stalls the others: hence no pg_partition_tree, and no table given to pg_get_expr.
SELECT json_build_object(
    'oid', c.oid::int8,
    'namespace', n.nspname,
    'name', c.relname,
    'partitioned', c.relkind = 'p',
    'partition', c.relispartition,
    'logged', c.relpersistence = 'p',
    'identity', c.relreplident,
    'file', c.relfilenode::int8,
    'enum_renames', pg_stat_get_tuples_updated('pg_enum'::regclass),
    'owned', pg_has_role(c.relowner, 'USAGE'),
    'reachable', has_schema_privilege(n.oid, 'USAGE'),
    'readable', has_table_privilege(c.oid, 'SELECT') IS TRUE,
    'hides_rows', row_security_active(c.oid),
    'columns', ARRAY(
        SELECT json_build_object(
            'number', a.attnum,
            'name', a.attname,
            'type_oid', a.atttypid::int8,
            'typmod', a.atttypmod,
            'defined_in', a.xmin::text::int8,
            'not_null', a.attnotnull,
            'generated', a.attgenerated <> '',
            'stored', a.attgenerated <> 'v',
            'readable', has_column_privilege(c.oid, a.attnum, 'SELECT') IS TRUE,
            'default', (
                SELECT pg_get_expr(d.adbin, 0) FROM pg_attrdef d
                WHERE d.adrelid = c.oid AND d.adnum = a.attnum AND a.attgenerated = ''),
            'domain', base.oid <> a.atttypid,
            -- Built-in types have oids below 16384, and no labels.
            'labels', CASE WHEN a.atttypid < 16384 THEN '[]' ELSE (
                WITH RECURSIVE parts (oid) AS (
                    SELECT a.atttypid
                    UNION
                    SELECT part.oid FROM parts JOIN pg_type t ON t.oid = parts.oid, LATERAL (
                        VALUES (t.typbasetype), (t.typelem)
                        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid
                        UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) part (oid)
                    WHERE part.oid >= 16384)
                SELECT coalesce(json_agg(json_build_array(label.oid, label.name) ORDER BY label.oid, label.name), '[]')
                FROM parts JOIN pg_type t ON t.oid = parts.oid, LATERAL (
                    SELECT oid::int8, enumlabel::text FROM pg_enum WHERE enumtypid = t.oid
                    UNION ALL
                    SELECT 0, attrelid || '.' || attnum FROM pg_attribute
                    WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) label (oid, name)) END,
            'base_type', format_type(base.oid, -1),
            'operator_schema', CASE WHEN base.typtype = 'b' AND base.typcategory <> 'A'
                THEN base.typnamespace::regnamespace::text ELSE 'pg_catalog' END)
        FROM pg_attribute a, LATERAL (
            WITH RECURSIVE chain AS (
                SELECT oid, typbasetype, typtype, typcategory, typnamespace FROM pg_type WHERE oid = a.atttypid
                UNION ALL
                SELECT t.oid, t.typbasetype, t.typtype, t.typcategory, t.typnamespace
                FROM chain JOIN pg_type t ON t.oid = chain.typbasetype)
            SELECT * FROM chain WHERE typtype <> 'd') base
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum),
    'indexes', ARRAY(
        SELECT json_build_object(
            'name', (SELECT relname FROM pg_class WHERE oid = i.indexrelid),
            'primary', i.indisprimary,
            'identity', i.indimmediate
                AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident ELSE false END,
            'numbers', (i.indkey::int2[])[0:i.indnkeyatts - 1])
        FROM pg_index i
        WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
        ORDER BY i.indisprimary DESC, i.indexrelid),
    -- A partitioned table has none of its own, so its partitions must agree.
    'missing_values', (
        SELECT coalesce(json_object_agg(attname, value), '{}') FROM (
            SELECT attname, min(array_to_string(attmissingval, '')) AS value
            FROM pg_attribute
            WHERE attrelid = ANY (c.oid || below.oids) AND atthasmissing AND NOT attisdropped
            GROUP BY attname HAVING count(DISTINCT array_to_string(attmissingval, '')) = 1) agreed),
    'leaves', ARRAY(
        SELECT json_build_object(
            'oid', l.oid::int8, 'name', l.oid::regclass, 'identity', l.relreplident,
            'logged', l.relkind = 'r' AND l.relpersistence = 'p', 'file', l.relfilenode::int8)
        FROM pg_class l
        WHERE l.oid = ANY (below.oids) AND l.relkind <> 'p'
        ORDER BY l.oid)
)::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
    WITH RECURSIVE tree AS (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'p'
        UNION ALL
        SELECT i.inhrelid FROM tree JOIN pg_inherits i ON i.inhparent = tree.inhrelid)
    SELECT array_agg(inhrelid) AS oids FROM tree) below
WHERE c.oid = ANY ($1)
ORDER BY n.nspname, c.relname
