-- Whole old rows, so that keyless tables can be captured, and `before` has something to compare.
SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', oid::regclass)
FROM pg_class
WHERE relkind IN ('r', 'p') AND oid >= 16384
    AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attgenerated <> '')
\gexec
