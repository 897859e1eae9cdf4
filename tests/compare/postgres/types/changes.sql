CALL fill(11);
UPDATE scalars SET int4 = 5 WHERE id = 1;
DELETE FROM required WHERE id = 1;
DELETE FROM computed WHERE id = 1;
