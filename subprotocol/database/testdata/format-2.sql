CREATE TABLE bond_format (objects INTEGER NOT NULL);
INSERT INTO bond_format VALUES (2);
CREATE TABLE bond_objects (kind BYTEA NOT NULL, id BYTEA NOT NULL, version BIGINT NOT NULL, properties BYTEA NOT NULL, PRIMARY KEY (kind, id));
INSERT INTO bond_objects VALUES ('person', 'zo\303\253', 2, '(:id "zo\303\253" :town "\346\227\245\346\234\254")');
