-- Every table that is searched or joined has the columns (id, g, price, e). Elements are small whole
-- numbers, so that distances often tie, among NULL and zero vectors. Row 9 is huge, and the policy on
-- t hides it. A price is a number only where g is under 3.
CREATE FUNCTION some_rows(count integer) RETURNS TABLE (id integer, e real[], g integer, price text)
LANGUAGE sql AS $$
  SELECT id, (SELECT array_agg(CASE WHEN id % 400 = 11 THEN 0
                                    WHEN id = 9 AND i = 1 AND count > 99 THEN 1e30
                                    ELSE abs(hashint4(count * 9999 + id * 5 + i) % 7) - 3 END::real)
              FROM generate_series(1, 5) i WHERE id % 400 <> 12),
         nullif(id % 11, 10), CASE WHEN id % 11 < 3 THEN (id % 7)::text ELSE 'n/a' END
  FROM generate_series(0, count - 1) id$$;
CREATE FUNCTION widen(e real[]) RETURNS real[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS
  'SELECT array_agg(e[1 + i % 5] + i % 3)::real[] FROM generate_series(1, 520) i';
CREATE FUNCTION only_if(allowed boolean, value anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1000 AS $$BEGIN
  IF allowed THEN RETURN value; END IF;
  RAISE assert_failure USING MESSAGE = 'only_if was reached';
END$$;

CREATE TABLE t AS SELECT * FROM some_rows(600);
CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (200);
CREATE TABLE high (price text, g integer, dropped text, e real[], id integer);
ALTER TABLE high DROP dropped;
ALTER TABLE parted ATTACH PARTITION high DEFAULT;
INSERT INTO parted SELECT * FROM t WHERE id < 420;
CREATE TABLE parent AS SELECT * FROM t WHERE id % 4 = 0;
CREATE TABLE child (more text) INHERITS (parent);
INSERT INTO child SELECT * FROM t WHERE id % 4 = 1;
CREATE TABLE few AS SELECT * FROM t WHERE id < 70;
CREATE TABLE tenants AS SELECT * FROM t WHERE id < 300;
-- It gets rows of a second length, in group 99.
CREATE TABLE mixed AS SELECT * FROM few;
CREATE TABLE numbered AS TABLE tenants;
ALTER TABLE numbered ADD PRIMARY KEY (id);
CREATE TABLE numbered_parent (LIKE numbered INCLUDING ALL);
CREATE TABLE numbered_child () INHERITS (numbered_parent);
INSERT INTO numbered_parent TABLE few;
INSERT INTO numbered_child SELECT * FROM t WHERE id BETWEEN 50 AND 120;
CREATE TABLE doubles AS SELECT id, e::float8[], g, price FROM tenants;
CREATE TABLE documents AS SELECT *, (SELECT array_agg(u.e ORDER BY u.id) FROM t u
  WHERE u.id BETWEEN s.id AND s.id + s.id % 4 AND u.e IS NOT NULL) AS tokens FROM tenants s;
-- Its vectors are stored out of line.
CREATE TABLE wide (LIKE t, w real[]);
ALTER TABLE wide ALTER w SET STORAGE external;
INSERT INTO wide SELECT *, widen(e) FROM t WHERE id < 100;

-- The queries. The other sides of joins are unique in id.
CREATE TABLE q AS SELECT s.*, widen(s.e) AS w, d.tokens
  FROM some_rows(20) s JOIN documents d ON d.id = s.id + 20 ORDER BY s.id;
CREATE TABLE likes AS SELECT id, id * 7 % 10 AS g FROM t WHERE id % 9 > 0;
CREATE TABLE kinds AS SELECT g AS id, g, g < 3 AS on_sale FROM generate_series(0, 9) g;

CREATE VIEW plain_view AS SELECT * FROM t WHERE id <> 5;
CREATE VIEW of_one_length AS SELECT * FROM mixed WHERE g < 99;
CREATE VIEW sampled AS SELECT * FROM tenants TABLESAMPLE bernoulli (60) REPEATABLE (1);
CREATE VIEW halves AS TABLE low UNION ALL SELECT id, e, g, price FROM high;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE id % 5 > 0 AND id <> 9;

CREATE ROLE member IN ROLE pg_read_all_data, pg_write_all_data;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON t USING (id % 4 = 0 OR g IN (SELECT g FROM kinds WHERE on_sale)) WITH CHECK (true);
CREATE VIEW secured AS TABLE t;
ALTER VIEW secured OWNER TO member;
ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON tenants USING (g = current_setting('app.tenant')::integer);
CREATE VIEW own_rows AS TABLE tenants;
ALTER VIEW own_rows OWNER TO member;
ALTER TABLE few ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON few USING (e <-> '{1,0,0,0,0}' < 5) WITH CHECK (true);

-- A type that the role "stranger" can compare, but not name.
CREATE SCHEMA hidden;
CREATE TYPE hidden.state AS ENUM ('on', 'off');
ALTER TABLE typed ADD state hidden.state DEFAULT 'on';
CREATE ROLE stranger;

-- Namesakes of built-in functions, which do the opposite.
CREATE SCHEMA shadow;
GRANT USAGE ON SCHEMA shadow TO public;
CREATE FUNCTION shadow.floor(float8) RETURNS float8 LANGUAGE internal IMMUTABLE STRICT AS 'float8um';
CREATE FUNCTION shadow.cbrt(float8) RETURNS float8 LANGUAGE internal IMMUTABLE STRICT AS 'float8um';
CREATE OPERATOR shadow.+ (LEFTARG = float8, RIGHTARG = float8, FUNCTION = float8mi);
