CREATE TABLE people (
    id int PRIMARY KEY,
    name text NOT NULL,
    email varchar(20),
    card text,
    pin char(4),
    note text,
    photo bytea,
    region text NOT NULL,
    balance numeric(10, 2)
);
ALTER TABLE people REPLICA IDENTITY FULL;
INSERT INTO people VALUES
    (1, 'Anna', 'anna@example.com', '4111 1111', '1234', 'a long note', '\x0102030405', 'eu', 1.5),
    (2, 'Bén 😀', NULL, NULL, NULL, 'ab', NULL, 'us', NULL),
    (3, 'Cleo', 'cleo@example.com', '', '9', NULL, '\x01', 'eu', 0);

CREATE TABLE orders (shop int, number int, total int NOT NULL, body text, PRIMARY KEY (number, shop));
ALTER TABLE orders ALTER body SET STORAGE EXTERNAL;
INSERT INTO orders VALUES (1, 1, 10, 'short'), (1, 2, 20, repeat('large ', 1000)), (2, 3, 30, NULL), (2, 4, 40, NULL);

CREATE TABLE log (at int, line text);
ALTER TABLE log REPLICA IDENTITY FULL;
INSERT INTO log VALUES (1, 'one'), (2, 'two');

CREATE SCHEMA "odd-schema";
CREATE TABLE "odd-schema"."1st größe" (id int PRIMARY KEY, "2nd-name" text, "größe" int, snake_case int, "名" int);
INSERT INTO "odd-schema"."1st größe" VALUES (1, 'a', 2, 3, 4), (2, 'b', 2, 3, 4);

CREATE TABLE parts (id int PRIMARY KEY, label text) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE parts_high PARTITION OF parts FOR VALUES FROM (10) TO (100);
INSERT INTO parts VALUES (1, 'low'), (2, 'low'), (11, 'high'), (12, 'high');
