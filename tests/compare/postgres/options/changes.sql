INSERT INTO people VALUES (4, 'Dan', 'dan@example.com', '5500 0000', '0000', 'another note', '\x', 'us', 7);
UPDATE people SET card = '3400 0000' WHERE id = 1;
UPDATE people SET name = name WHERE id = 2;
UPDATE people SET region = 'asia' WHERE id = 3;
BEGIN;
UPDATE people SET id = 5 WHERE id = 4;
INSERT INTO orders VALUES (3, 5, 50, 'new'), (3, 6, 60, 'new');
SELECT pg_logical_emit_message(true, 'audit', 'inside');
UPDATE orders SET total = 11 WHERE number = 1;
DELETE FROM people WHERE id = 2;
COMMIT;
SELECT pg_logical_emit_message(false, 'audit', 'outside');
SELECT pg_logical_emit_message(true, 'other', '\x00ff'::bytea);
UPDATE orders SET total = 21 WHERE number = 2;
UPDATE orders SET number = 7 WHERE number = 3;
DELETE FROM orders WHERE number = 4;
COPY log FROM stdin;
3	three
4	four
\.
UPDATE log SET line = 'uno' WHERE at = 1;
DELETE FROM log WHERE at = 2;
TRUNCATE orders;
INSERT INTO "odd-schema"."1st größe" VALUES (3, 'c', 2, 3, 4);
UPDATE parts SET id = 13 WHERE id = 1;
ALTER TABLE orders ADD COLUMN paid bool;
INSERT INTO orders VALUES (4, 8, 80, NULL, true);

SELECT pg_replication_origin_create(current_database());
SELECT pg_replication_origin_session_setup(current_database());
BEGIN;
SELECT pg_replication_origin_xact_setup('0/ABCDEF', now());
INSERT INTO parts VALUES (3, 'replicated');
COMMIT;
SELECT pg_replication_origin_session_reset();
INSERT INTO parts VALUES (4, 'local');
