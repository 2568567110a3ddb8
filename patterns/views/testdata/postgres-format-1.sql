-- Format 1 of what a source adds to the table shop.line. The digits stand for a hash of their names.
CREATE UNLOGGED TABLE IF NOT EXISTS shop.bond_changes_0123456789ab (origin oid NOT NULL, deleted boolean NOT NULL, cells text NOT NULL);
CREATE SEQUENCE IF NOT EXISTS shop.bond_changes_0123456789ab_lease;
CREATE OR REPLACE FUNCTION shop.bond_changes_0123456789ab() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
	SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3 AS $$BEGIN
		IF (SELECT last_value FROM shop.bond_changes_0123456789ab_lease) > extract(epoch FROM clock_timestamp())::bigint THEN
			IF TG_OP <> 'INSERT' THEN INSERT INTO shop.bond_changes_0123456789ab VALUES (TG_RELID, true, OLD::text); END IF;
			IF TG_OP <> 'DELETE' THEN INSERT INTO shop.bond_changes_0123456789ab VALUES (TG_RELID, false, NEW::text); END IF;
		END IF;
		RETURN NULL;
	END$$;
REVOKE ALL ON FUNCTION shop.bond_changes_0123456789ab() FROM PUBLIC;
CREATE OR REPLACE TRIGGER bond_changes_0123456789ab AFTER INSERT OR UPDATE OR DELETE ON shop.line FOR EACH ROW EXECUTE FUNCTION shop.bond_changes_0123456789ab();
ALTER TABLE shop.line ENABLE ALWAYS TRIGGER bond_changes_0123456789ab;
SELECT setval('shop.bond_changes_0123456789ab_lease', extract(epoch FROM clock_timestamp())::bigint + 600);
