INSERT INTO orders_1 VALUES (2, 'south', 0.05, NULL);
UPDATE orders_1 SET note = 'changed' WHERE id = 1;
UPDATE orders_2 SET id = 12 WHERE id = 11;
DELETE FROM orders_1 WHERE id = 2;
DELETE FROM orders_2 WHERE id = 12;

INSERT INTO outbox VALUES
    ('00000000-0000-0000-0000-000000000001', 'order', '1', 'placed',
     '{"id": 1, "total": 12.5, "paid": true, "note": null, "to": {"city": "Oslo"}, "items": [{"n": 1}, {"n": 2}]}',
     '2024-02-29 23:59:59.999'),
    ('00000000-0000-0000-0000-000000000002', 'order', '1', 'paid', '{"id": 3000000000, "tags": ["a"]}', '2024-03-01'),
    ('00000000-0000-0000-0000-000000000003', 'customer', '7', 'left', NULL, '2024-03-01');
UPDATE outbox SET type = 'mended' WHERE aggregateid = '7';
DELETE FROM outbox;
