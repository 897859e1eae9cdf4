CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer text NOT NULL,
    card text,
    total numeric(10, 2),
    weight double precision,
    paid boolean,
    placed timestamp(3),
    shipped timestamptz,
    due date,
    photo bytea,
    tags text[]
);
ALTER TABLE orders REPLICA IDENTITY FULL;
CREATE TABLE audit (id bigint PRIMARY KEY, line text);

INSERT INTO orders VALUES
    (1, 'Ann', '4111', 12.50, 1.5, true, '2024-02-29 12:30:05.12', '2024-03-01 08:00:00+02', '2024-03-31', '\x00ff', '{a,b}'),
    (2, 'Bo', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO audit VALUES (1, 'opened');
