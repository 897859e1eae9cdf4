CREATE EXTENSION citext;
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION isn;
CREATE TYPE mood AS ENUM ('sad', 'so so', 'glad');
CREATE TYPE pair AS (n int, label text);
CREATE DOMAIN age AS int CHECK (value >= 0);
CREATE DOMAIN price AS numeric(8, 3);
CREATE DOMAIN code AS varchar(4);

-- A column's name, its type, and two of its values.
CREATE VIEW samples (name, type, one, other) AS VALUES
    ('bool', 'bool', 't', 'f'),
    ('int2', 'int2', '-32768', '7'),
    ('int4', 'int4', '2147483647', '-1'),
    ('int8', 'int8', '9007199254740993', '0'),
    ('oid', 'oid', '4294967295', '1'),
    ('float4', 'float4', '1.25', '3.4e38'),
    ('float8', 'float8', '0.30000000000000004', '-1e-300'),
    ('numeric_0', 'numeric(12, 0)', '123456789012', '0'),
    ('numeric_2', 'numeric(12, 2)', '-0.05', '100'),
    ('numeric', 'numeric', '1.500', '-1200'),
    ('money', 'money', '-1234.56', '0.1'),
    ('char', '"char"', 'x', 'y'),
    ('name', 'name', 'a name', ''),
    ('text', 'text', E'é "q" \\ {a,b}\t\n😀', ''),
    ('varchar', 'varchar(9)', 'NULL', ' a '),
    ('bpchar', 'char(8)', 'padded', ''),
    ('citext', 'citext', 'MiXed', ''),
    ('bytea', 'bytea', '\x005c22fffb', '\x'),
    ('bit_1', 'bit(1)', '1', '0'),
    ('bit_12', 'bit(12)', '000100000010', '000000000001'),
    ('varbit', 'varbit', '101', '0000000011'),
    ('varbit_20', 'varbit(20)', '1', '0'),
    ('date', 'date', '2024-02-03', '1969-12-31'),
    ('time', 'time', '04:05:06.789012', '00:00:00'),
    ('time_0', 'time(0)', '04:05:06', '23:59:59'),
    ('time_3', 'time(3)', '00:00:01.5', '12:00:00'),
    ('timetz', 'timetz', '01:02:03.4+00', '01:00:00+05:30'),
    ('timestamp', 'timestamp', '2024-02-03 04:05:06.789012', '1969-12-31 23:59:59.999999'),
    ('timestamp_0', 'timestamp(0)', '2024-02-03 04:05:00', '1900-01-01'),
    ('timestamp_3', 'timestamp(3)', '1970-01-02 00:00:00.001', '2200-01-01 00:00:00.5'),
    ('timestamptz', 'timestamptz', '2024-02-03 04:05:06.7+05:30', '2024-02-03 04:05:00+00'),
    ('timestamptz_0', 'timestamptz(0)', '1900-01-01 00:00:00+00', '2024-02-03 04:05:06-08'),
    ('timestamptz_3', 'timestamptz(3)', '2024-02-03 04:05:06.12+00', '1969-12-31 23:59:59+00'),
    ('interval', 'interval', '1 year 2 mons 3 days 04:05:06.78', '-01:00:00.5'),
    ('uuid', 'uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '00000000-0000-0000-0000-000000000001'),
    ('json', 'json', '{"a":  1, "a": 2}', 'null'),
    ('jsonb', 'jsonb', '{"n": 9007199254740993}', '[]'),
    ('jsonpath', 'jsonpath', '$.a[*]', '$'),
    ('xml', 'xml', '<a b="1">c</a>', '<a/>'),
    ('inet', 'inet', '192.168.0.1/24', '::1'),
    ('cidr', 'cidr', '2001:db8::/32', '10.0.0.0/8'),
    ('macaddr', 'macaddr', '08:00:2b:01:02:03', '00:00:00:00:00:00'),
    ('macaddr8', 'macaddr8', '08:00:2b:01:02:03:04:05', '00:00:00:00:00:00:00:00'),
    ('tsvector', 'tsvector', 'a:1 b:2', 'c'),
    ('tsquery', 'tsquery', 'a & !b', 'c'),
    ('point', 'point', '(0.5,-2.5)', '(0,0)'),
    ('line', 'line', '{1,-1,0}', '{0,1,2.5}'),
    ('lseg', 'lseg', '[(0,0),(1,1)]', '[(-1,2.5),(3,4)]'),
    ('box', 'box', '(1.5,1),(0,0)', '(3,4),(1,2)'),
    ('path', 'path', '[(0,0),(1,1),(2,0)]', '((0,0),(1,1),(2,0))'),
    ('polygon', 'polygon', '((0,0),(1,1),(2,0))', '((0,0),(0,1),(1,1),(0,0))'),
    ('circle', 'circle', '<(0,1),2.5>', '<(3,4),0>'),
    ('int4range', 'int4range', '[1,5)', 'empty'),
    ('int8range', 'int8range', '(,9)', '[1,2]'),
    ('numrange', 'numrange', '(1.50,)', '[0,1]'),
    ('daterange', 'daterange', '[2024-01-02,2024-03-04)', '(,)'),
    ('tsrange', 'tsrange', '[2024-01-02 03:04:05,infinity)', 'empty'),
    ('tstzrange', 'tstzrange', '[2024-01-02 03:04:05+00,)', 'empty'),
    ('int4multirange', 'int4multirange', '{[1,3),[5,7)}', '{}'),
    ('pg_lsn', 'pg_lsn', '16/B374D848', '0/0'),
    ('xid8', 'xid8', '18446744073709551615', '1'),
    ('tid', 'tid', '(1,2)', '(0,1)'),
    ('hstore', 'hstore', 'a=>"q\"", b=>NULL', ''),
    ('ltree', 'ltree', 'a.b.c', 'd'),
    ('isbn', 'isbn', '0-393-04002-X', '0-11-000222-9'),
    ('enum', 'mood', 'so so', 'sad'),
    ('composite', 'pair', '(1,"a b")', '(,)'),
    ('age', 'age', '42', '0'),
    ('price', 'price', '1.125', '10'),
    ('code', 'code', 'abcd', '');

DO $$ BEGIN
    EXECUTE (SELECT format('CREATE TABLE scalars (id int PRIMARY KEY, %s)', string_agg(format('%I %s', name, type), ', ')) FROM samples);
    EXECUTE (SELECT format('CREATE TABLE arrays (id int PRIMARY KEY, %s)', string_agg(format('%I %s[]', name, type), ', ')) FROM samples);
    EXECUTE (SELECT format('CREATE TABLE required (id int PRIMARY KEY, %s)', string_agg(format('%I %s NOT NULL', name, type), ', ')) FROM samples);
    EXECUTE (SELECT format('CREATE TABLE defaults (id serial PRIMARY KEY, %s)', string_agg(format('%I %s DEFAULT %L', name, type, one), ', ')) FROM samples);
END $$;
ALTER TABLE scalars REPLICA IDENTITY FULL;
CREATE TABLE computed (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uuid uuid NOT NULL DEFAULT gen_random_uuid(),
    text text DEFAULT md5('a'),
    date date DEFAULT current_date,
    timestamp timestamp(3) DEFAULT now(),
    timestamptz timestamptz NOT NULL DEFAULT now(),
    jsonb jsonb DEFAULT jsonb_build_object('a', 1),
    numeric numeric(6, 2) DEFAULT round(1.5),
    float8 float8 DEFAULT pi(),
    nothing text DEFAULT NULL,
    tags text[] NOT NULL DEFAULT '{}'
);

CREATE PROCEDURE fill(id int) LANGUAGE plpgsql AS $$
DECLARE
    ones text := (SELECT string_agg(format('%L', one), ', ') FROM samples);
    others text := (SELECT string_agg(format('%L', other), ', ') FROM samples);
    pairs text := (SELECT string_agg(format('ARRAY[%L, NULL, %L]::%s[]', one, other, type), ', ') FROM samples);
BEGIN
    EXECUTE format('INSERT INTO scalars VALUES (%s, %s), (%s, %s)', id, ones, id + 1, others);
    EXECUTE format('INSERT INTO arrays VALUES (%s, %s)', id, pairs);
    EXECUTE format('INSERT INTO required VALUES (%s, %s)', id, ones);
    INSERT INTO scalars VALUES (id + 2);
    INSERT INTO defaults DEFAULT VALUES;
    INSERT INTO computed DEFAULT VALUES;
END $$;
CALL fill(1);
