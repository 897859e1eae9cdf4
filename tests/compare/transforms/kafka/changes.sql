INSERT INTO orders VALUES
    (3, 'Çé "x"', '5500', -0.05, 1e7, false, '1999-12-31 00:00:00', '1969-12-31 23:59:59Z', '2000-01-01', '', '{}');
UPDATE orders SET card = '4000', paid = true WHERE id = 2;
UPDATE orders SET id = 4 WHERE id = 3;
DELETE FROM orders WHERE id = 1;
INSERT INTO audit VALUES (2, 'closed');
DELETE FROM audit WHERE id = 1;
ALTER TABLE orders ADD COLUMN note text;
INSERT INTO orders (id, customer, note) VALUES (5, 'Di', 'a new shape');
