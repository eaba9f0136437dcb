\echo Use "CREATE EXTENSION pgexact" to load this file. \quit

-- One pair
--
-- Overloads on real[] and float8[] would make ARRAY[1,2] ambiguous, so the functions are
-- polymorphic. Two bare literals resolve to no polymorphic type, and take the text form.

CREATE FUNCTION pgexact_drop_widening_casts(request internal)
  RETURNS internal
  AS 'MODULE_PATHNAME', 'pgexact_drop_widening_casts'
  LANGUAGE C IMMUTABLE STRICT;
COMMENT ON FUNCTION pgexact_drop_widening_casts(internal) IS
  'planner support: reads real[] without a cast';

CREATE FUNCTION dot_product(a anycompatiblearray, b anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION dot_product(anycompatiblearray, anycompatiblearray) IS 'dot product';

CREATE FUNCTION dot_product(a text, b text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION dot_product(text, text) IS 'dot product';

CREATE FUNCTION cosine_similarity(a anycompatiblearray, b anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION cosine_similarity(anycompatiblearray, anycompatiblearray) IS
  'cosine of the angle; NaN for a zero vector';

CREATE FUNCTION cosine_similarity(a text, b text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION cosine_similarity(text, text) IS 'cosine of the angle; NaN for a zero vector';

CREATE FUNCTION cosine_distance(a anycompatiblearray, b anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION cosine_distance(anycompatiblearray, anycompatiblearray) IS
  '1 minus the cosine similarity';

CREATE FUNCTION cosine_distance(a text, b text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION cosine_distance(text, text) IS '1 minus the cosine similarity';

CREATE FUNCTION l2_distance(a anycompatiblearray, b anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l2_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION l2_distance(anycompatiblearray, anycompatiblearray) IS 'Euclidean distance';

CREATE FUNCTION l2_distance(a text, b text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l2_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_distance(text, text) IS 'Euclidean distance';

CREATE FUNCTION l1_distance(a anycompatiblearray, b anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l1_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION l1_distance(anycompatiblearray, anycompatiblearray) IS
  'sum of absolute differences';

CREATE FUNCTION l1_distance(a text, b text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l1_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l1_distance(text, text) IS 'sum of absolute differences';

CREATE FUNCTION l2_norm(a anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l2_norm'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_norm(anycompatiblearray) IS 'Euclidean length';

CREATE FUNCTION l2_norm(a text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l2_norm'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_norm(text) IS 'Euclidean length';

-- The result is real[] for real[] and float8[] for all else, which no polymorphic type can say.

CREATE FUNCTION l2_normalize(a real[])
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(real[]) IS 'scaled to length 1; zero stays zero';

CREATE FUNCTION l2_normalize(a float8[])
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(float8[]) IS 'scaled to length 1; zero stays zero';

CREATE FUNCTION l2_normalize(a smallint[])
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(smallint[]) IS 'scaled to length 1; zero stays zero';

CREATE FUNCTION l2_normalize(a integer[])
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(integer[]) IS 'scaled to length 1; zero stays zero';

CREATE FUNCTION l2_normalize(a bigint[])
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(bigint[]) IS 'scaled to length 1; zero stays zero';

CREATE FUNCTION l2_normalize(a numeric[])
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(numeric[]) IS 'scaled to length 1; zero stays zero';

CREATE FUNCTION l2_normalize(a text)
  RETURNS float8[]
  AS 'MODULE_PATHNAME', 'pgexact_l2_normalize'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_normalize(text) IS 'scaled to length 1; zero stays zero';

-- Operators
--
-- With anyarray on the left, a column needs no cast, which would hide its index; and pgvector's
-- types, which cast implicitly to real[], keep their own operators.

CREATE FUNCTION array_l2_distance(a anyarray, b float8[])
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l2_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION array_l2_distance(anyarray, float8[]) IS 'implementation of <->';
CREATE OPERATOR <-> (LEFTARG = anyarray, RIGHTARG = float8[], FUNCTION = array_l2_distance);
COMMENT ON OPERATOR <-> (anyarray, float8[]) IS 'Euclidean distance';

CREATE FUNCTION array_cosine_distance(a anyarray, b float8[])
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION array_cosine_distance(anyarray, float8[]) IS 'implementation of <=>';
CREATE OPERATOR <=> (LEFTARG = anyarray, RIGHTARG = float8[], FUNCTION = array_cosine_distance);
COMMENT ON OPERATOR <=> (anyarray, float8[]) IS '1 minus the cosine similarity';

CREATE FUNCTION array_negative_dot_product(a anyarray, b float8[])
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_negative_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION array_negative_dot_product(anyarray, float8[]) IS 'implementation of <#>';
CREATE OPERATOR <#> (LEFTARG = anyarray, RIGHTARG = float8[], FUNCTION = array_negative_dot_product);
COMMENT ON OPERATOR <#> (anyarray, float8[]) IS 'negated dot product';

CREATE FUNCTION array_l1_distance(a anyarray, b float8[])
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l1_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT pgexact_drop_widening_casts;
COMMENT ON FUNCTION array_l1_distance(anyarray, float8[]) IS 'implementation of <+>';
CREATE OPERATOR <+> (LEFTARG = anyarray, RIGHTARG = float8[], FUNCTION = array_l1_distance);
COMMENT ON OPERATOR <+> (anyarray, float8[]) IS 'sum of absolute differences';

-- Batches

CREATE FUNCTION batch_dot_product(a anycompatiblearray, m anycompatiblearray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_dot_product(anycompatiblearray, anycompatiblearray) IS
  'dot products with the rows of m';

CREATE FUNCTION batch_cosine_similarity(a anycompatiblearray, m anycompatiblearray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_cosine_similarity(anycompatiblearray, anycompatiblearray) IS
  'cosine similarities to the rows of m';

CREATE FUNCTION batch_distance(a anycompatiblearray, m anycompatiblearray, metric text DEFAULT 'l2')
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_distance(anycompatiblearray, anycompatiblearray, text) IS
  'distances to the rows of m';

CREATE FUNCTION batch_knn(
    queries anycompatiblearray, m anycompatiblearray, k integer,
    metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(anycompatiblearray, anycompatiblearray, integer, text) IS
  'the k rows of m nearest to each query';

CREATE FUNCTION matmul(a anycompatiblearray, b anycompatiblearray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_matmul'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION matmul(anycompatiblearray, anycompatiblearray) IS 'matrix product';

CREATE FUNCTION maxsim(query_tokens anycompatiblearray, document_tokens anycompatiblearray)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_maxsim'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION maxsim(anycompatiblearray, anycompatiblearray) IS
  'sum of each query token''s best dot product with a document token';

CREATE FUNCTION batch_dot_product(a text, m text)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_dot_product(text, text) IS 'dot products with the rows of m';

CREATE FUNCTION batch_cosine_similarity(a text, m text)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_cosine_similarity(text, text) IS 'cosine similarities to the rows of m';

CREATE FUNCTION batch_distance(a text, m text, metric text DEFAULT 'l2')
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_distance(text, text, text) IS 'distances to the rows of m';

CREATE FUNCTION batch_knn(queries text, m text, k integer, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(text, text, integer, text) IS
  'the k rows of m nearest to each query';

CREATE FUNCTION matmul(a text, b text)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_matmul'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION matmul(text, text) IS 'matrix product';

CREATE FUNCTION maxsim(query_tokens text, document_tokens text)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_maxsim'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION maxsim(text, text) IS
  'sum of each query token''s best dot product with a document token';

-- Whole tables
--
-- The form with a key type cannot be strict, since that argument is a NULL.

CREATE FUNCTION knn_join(
    queries_sql text, candidates_sql text, k integer,
    metric text DEFAULT 'l2', exclude_self boolean DEFAULT false)
  RETURNS TABLE (query_id bigint, neighbor_id bigint, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_knn_join'
  LANGUAGE C STABLE STRICT COST 100000;
COMMENT ON FUNCTION knn_join(text, text, integer, text, boolean) IS
  'the k candidates nearest to each query';

CREATE FUNCTION knn_join(
    key_type anyelement, queries_sql text, candidates_sql text,
    k integer, metric text DEFAULT 'l2', exclude_self boolean DEFAULT false)
  RETURNS TABLE (query_id anyelement, neighbor_id anyelement, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_knn_join'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION knn_join(anyelement, text, text, integer, text, boolean) IS
  'the k candidates nearest to each query';

CREATE FUNCTION similarity_join(
    left_sql text, right_sql text,
    max_distance float8, metric text DEFAULT 'l2')
  RETURNS TABLE (left_id bigint, right_id bigint, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_similarity_join'
  LANGUAGE C STABLE STRICT COST 100000;
COMMENT ON FUNCTION similarity_join(text, text, float8, text) IS
  'every pair at or under a distance';

CREATE FUNCTION similarity_join(
    key_type anyelement, left_sql text, right_sql text,
    max_distance float8, metric text DEFAULT 'l2')
  RETURNS TABLE (left_id anyelement, right_id anyelement, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_similarity_join'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION similarity_join(anyelement, text, text, float8, text) IS
  'every pair at or under a distance';

CREATE FUNCTION duplicate_groups(
    rows_sql text, max_distance float8, metric text DEFAULT 'l2')
  RETURNS TABLE (id bigint, group_id bigint)
  AS 'MODULE_PATHNAME', 'pgexact_duplicate_groups'
  LANGUAGE C STABLE STRICT COST 100000;
COMMENT ON FUNCTION duplicate_groups(text, float8, text) IS
  'the groups that chains of short distances connect';

CREATE FUNCTION duplicate_groups(
    key_type anyelement, rows_sql text, max_distance float8, metric text DEFAULT 'l2')
  RETURNS TABLE (id anyelement, group_id anyelement)
  AS 'MODULE_PATHNAME', 'pgexact_duplicate_groups'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION duplicate_groups(anyelement, text, float8, text) IS
  'the groups that chains of short distances connect';

CREATE FUNCTION kmeans(
    rows_sql text, k integer, metric text DEFAULT 'l2',
    max_iterations integer DEFAULT 25, seed bigint DEFAULT 0)
  RETURNS TABLE (cluster integer, size bigint, centroid real[], inertia float8, members bigint[])
  AS 'MODULE_PATHNAME', 'pgexact_kmeans'
  LANGUAGE C STABLE STRICT COST 100000;
COMMENT ON FUNCTION kmeans(text, integer, text, integer, bigint) IS
  'k-means clusters, with their members';

CREATE FUNCTION kmeans(
    key_type anyelement, rows_sql text, k integer, metric text DEFAULT 'l2',
    max_iterations integer DEFAULT 25, seed bigint DEFAULT 0)
  RETURNS TABLE (cluster integer, size bigint, centroid real[], inertia float8, members anyarray)
  AS 'MODULE_PATHNAME', 'pgexact_kmeans'
  LANGUAGE C STABLE COST 100000;
COMMENT ON FUNCTION kmeans(anyelement, text, integer, text, integer, bigint) IS
  'k-means clusters, with their members';

-- The index
--
-- An operator's strategy number names its metric. The classes take any array so that a column
-- needs no cast; the build rejects those that are not of real or double precision.

CREATE FUNCTION pgexact_index_handler(internal)
  RETURNS index_am_handler
  AS 'MODULE_PATHNAME', 'pgexact_index_handler'
  LANGUAGE C;
COMMENT ON FUNCTION pgexact_index_handler(internal) IS 'implementation of the exact index';
CREATE ACCESS METHOD exact TYPE INDEX HANDLER pgexact_index_handler;
COMMENT ON ACCESS METHOD exact IS 'nearest neighbors, with the rows of a sequential scan';

CREATE OPERATOR CLASS array_l2_ops FOR TYPE anyarray USING exact AS
  OPERATOR 1 <-> (anyarray, float8[]) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS array_l2_ops USING exact IS 'for ORDER BY <->';
COMMENT ON OPERATOR FAMILY array_l2_ops USING exact IS 'for ORDER BY <->';

CREATE OPERATOR CLASS array_cosine_ops FOR TYPE anyarray USING exact AS
  OPERATOR 2 <=> (anyarray, float8[]) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS array_cosine_ops USING exact IS 'for ORDER BY <=>';
COMMENT ON OPERATOR FAMILY array_cosine_ops USING exact IS 'for ORDER BY <=>';

CREATE OPERATOR CLASS array_ip_ops FOR TYPE anyarray USING exact AS
  OPERATOR 3 <#> (anyarray, float8[]) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS array_ip_ops USING exact IS 'for ORDER BY <#>';
COMMENT ON OPERATOR FAMILY array_ip_ops USING exact IS 'for ORDER BY <#>';

CREATE FUNCTION pgexact_prewarm(index regclass)
  RETURNS bigint
  AS 'MODULE_PATHNAME', 'pgexact_prewarm'
  LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION pgexact_prewarm(regclass) IS 'loads an index into the worker; returns its rows';

CREATE FUNCTION pgexact_evict(index regclass)
  RETURNS boolean
  AS 'MODULE_PATHNAME', 'pgexact_evict'
  LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION pgexact_evict(regclass) IS 'frees the worker''s copy; true if there was one';

CREATE FUNCTION pgexact_verify(index regclass)
  RETURNS TABLE (name text, status text, detail text, hint text)
  AS 'MODULE_PATHNAME', 'pgexact_verify'
  LANGUAGE C VOLATILE STRICT ROWS 3;
COMMENT ON FUNCTION pgexact_verify(regclass) IS
  'checks an index against its table and the worker''s copy';

-- Monitoring

-- Its details may hold the worker's last error, so it takes the same privilege.
CREATE FUNCTION pgexact_check()
  RETURNS TABLE (name text, status text, detail text, hint text)
  AS 'MODULE_PATHNAME', 'pgexact_check'
  LANGUAGE C VOLATILE ROWS 6;
COMMENT ON FUNCTION pgexact_check() IS 'checks the installation, and says what to do about faults';
REVOKE ALL ON FUNCTION pgexact_check() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION pgexact_check() TO pg_read_all_stats;

CREATE FUNCTION pgexact_calibrate()
  RETURNS TABLE (operation text, dimensions integer, queries integer, break_even_rows bigint)
  AS 'MODULE_PATHNAME', 'pgexact_calibrate'
  LANGUAGE C VOLATILE ROWS 7;
COMMENT ON FUNCTION pgexact_calibrate() IS 'measures again from what size the worker is faster';
REVOKE ALL ON FUNCTION pgexact_calibrate() FROM PUBLIC;

CREATE FUNCTION pgexact_resident_rows()
  RETURNS TABLE (
    index regclass, rows bigint, bytes bigint, last_used timestamptz, card integer, scans bigint,
    passes bigint)
  AS 'MODULE_PATHNAME', 'pgexact_resident_rows'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_resident_rows() IS 'implementation of pgexact_resident';
CREATE VIEW pgexact_resident AS SELECT * FROM pgexact_resident_rows();
COMMENT ON VIEW pgexact_resident IS 'this database''s indexes that the worker holds';
GRANT SELECT ON pgexact_resident TO PUBLIC;

CREATE FUNCTION pgexact_worker_row()
  RETURNS TABLE (
    state text, pid integer, device text, device_name text, device_bytes bigint,
    device_limit bigint, pinned_bytes bigint, pinned_limit bigint, restarts bigint, last_error text,
    breaker text, connections bigint, queue_depth bigint, scans bigint, passes bigint,
    largest_pass bigint)
  AS 'MODULE_PATHNAME', 'pgexact_worker_row'
  LANGUAGE C VOLATILE ROWS 1;
COMMENT ON FUNCTION pgexact_worker_row() IS 'implementation of pgexact_worker';
CREATE VIEW pgexact_worker AS SELECT * FROM pgexact_worker_row();
COMMENT ON VIEW pgexact_worker IS 'the state of the worker process';
GRANT SELECT ON pgexact_worker TO PUBLIC;

CREATE FUNCTION pgexact_stats_rows()
  RETURNS TABLE (
    operation text, local_calls bigint, offloaded_calls bigint, fallbacks bigint,
    local_ms float8, offloaded_ms float8, bytes_sent bigint, bytes_received bigint,
    rows_verified bigint)
  AS 'MODULE_PATHNAME', 'pgexact_stats_rows'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_stats_rows() IS 'implementation of pgexact_stats';
CREATE VIEW pgexact_stats AS SELECT * FROM pgexact_stats_rows();
COMMENT ON VIEW pgexact_stats IS 'where each operation ran, since the last reset';
GRANT SELECT ON pgexact_stats TO PUBLIC;

CREATE FUNCTION pgexact_fallback_rows()
  RETURNS TABLE (operation text, reason text, calls bigint)
  AS 'MODULE_PATHNAME', 'pgexact_fallback_rows'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_fallback_rows() IS 'implementation of pgexact_fallbacks';
CREATE VIEW pgexact_fallbacks AS SELECT * FROM pgexact_fallback_rows();
COMMENT ON VIEW pgexact_fallbacks IS 'why work meant for the worker ran in the backend';
GRANT SELECT ON pgexact_fallbacks TO PUBLIC;

CREATE FUNCTION pgexact_stats_reset()
  RETURNS void
  AS 'MODULE_PATHNAME', 'pgexact_stats_reset'
  LANGUAGE C VOLATILE;
COMMENT ON FUNCTION pgexact_stats_reset() IS 'sets pgexact_stats and pgexact_fallbacks to zero';
REVOKE ALL ON FUNCTION pgexact_stats_reset() FROM PUBLIC;

CREATE FUNCTION pgexact_progress_rows()
  RETURNS TABLE (
    pid integer, operation text, phase text, queries_done bigint, rows_done bigint, round bigint)
  AS 'MODULE_PATHNAME', 'pgexact_progress_rows'
  LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION pgexact_progress_rows() IS 'implementation of pgexact_progress';
CREATE VIEW pgexact_progress AS SELECT * FROM pgexact_progress_rows();
COMMENT ON VIEW pgexact_progress IS 'the batch and table functions now running';
GRANT SELECT ON pgexact_progress TO PUBLIC;
