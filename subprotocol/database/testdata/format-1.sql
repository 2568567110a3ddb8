CREATE TABLE bond_format (objects INTEGER NOT NULL);
INSERT INTO bond_format VALUES (1);
CREATE TABLE bond_objects (kind TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, properties TEXT NOT NULL, PRIMARY KEY (kind, id));
INSERT INTO bond_objects VALUES ('person', 'ann', 2, '(:id ann :age 31 :pets (cat "Tom"))');
