CREATE TABLE orders_1 (id integer PRIMARY KEY, region text NOT NULL, total numeric(10, 2), note text);
CREATE TABLE orders_2 (LIKE orders_1 INCLUDING ALL);
ALTER TABLE orders_2 REPLICA IDENTITY FULL;
CREATE TABLE outbox (
    id uuid PRIMARY KEY,
    aggregatetype text NOT NULL,
    aggregateid text NOT NULL,
    type text NOT NULL,
    payload jsonb,
    at timestamp NOT NULL
);

INSERT INTO orders_1 VALUES (1, 'north', 12.50, 'first');
INSERT INTO orders_2 VALUES (11, 'south', NULL, NULL);
