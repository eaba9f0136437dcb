-- Who may see and do what.
\ir setup.psql

CREATE ROLE pgexact_test_reader;
CREATE TABLE documents (id integer, tenant name, e real[]);
INSERT INTO documents VALUES (1, 'other', '{0}'), (2, 'pgexact_test_reader', '{5}');
ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON documents USING (tenant = current_user);
CREATE TABLE secrets AS SELECT 1 AS id, '{1}'::real[] AS e;
CREATE FUNCTION writer() RETURNS integer LANGUAGE sql AS 'DELETE FROM secrets RETURNING id';
GRANT SELECT ON documents TO pgexact_test_reader;

SELECT throws_ok($$ SELECT knn_join('SELECT writer(), ARRAY[1]', 'TABLE secrets', 1) $$, '25006',
                 NULL, 'an input query cannot write');
SELECT lives_ok('INSERT INTO secrets SELECT 2, ARRAY[distance]
                 FROM knn_join(''TABLE secrets'', ''TABLE secrets'', 1)', 'its caller can');

SET ROLE pgexact_test_reader;
SELECT results_eq(
  $$ SELECT neighbor_id FROM knn_join('SELECT 1, ARRAY[0]', 'SELECT id, e FROM documents', 5) $$,
  'VALUES (2::bigint)', 'row-level security applies');
SELECT throws_ok($$ SELECT knn_join('TABLE secrets', 'TABLE secrets', 1) $$, '42501', NULL,
                 'table privileges apply');
SELECT throws_ok('SELECT pgexact_stats_reset()', '42501', NULL, 'the reset is not public');
SELECT isnt_empty('TABLE pgexact_stats', 'the counters are');
SELECT is((SELECT count(*) FROM pgexact_worker WHERE last_error IS NULL), 1::bigint,
          'the worker view has one row, without the error');
RESET ROLE;

\ir finish.psql
