-- Some rows of each table pass through the stream, as deletes and then as inserts. No trigger or foreign key objects.
SET session_replication_role = replica;
SELECT format('CREATE TEMP TABLE gone AS WITH rows AS (DELETE FROM ONLY %1$s WHERE ctid = ANY (ARRAY(SELECT ctid FROM ONLY %1$s LIMIT 100)) RETURNING *) TABLE rows', attrelid::regclass),
    format('INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM gone', attrelid::regclass, string_agg(quote_ident(attname), ', ')),
    'DROP TABLE gone'
FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
WHERE relkind = 'r' AND relpersistence = 'p' AND attrelid >= 16384 AND relname <> 'marks'
    AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
GROUP BY attrelid
\gexec
