CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text);
CREATE TABLE items (id int PRIMARY KEY, name text);
CREATE TABLE shelves (id int PRIMARY KEY, name text);
CREATE TABLE widened (id int PRIMARY KEY, name text);
INSERT INTO items VALUES (1, 'one'), (2, 'left out'), (3, 'the last item');
INSERT INTO shelves VALUES (1, 'one'), (2, 'left out'), (3, 'the last shelf');
INSERT INTO widened VALUES (1, 'old');
