\echo Use "CREATE EXTENSION pgexact_vector" to load this file. \quit

-- Only what pgvector lacks. A matrix is an array of its vectors or a 2-D array; the functions of
-- two matrices already take both.

CREATE FUNCTION dot_product(a vector, b vector)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION dot_product(vector, vector) IS 'dot product';

CREATE FUNCTION cosine_similarity(a vector, b vector)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION cosine_similarity(vector, vector) IS
  'cosine of the angle; NaN for a zero vector';

CREATE FUNCTION l2_norm(a vector)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_l2_norm'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION l2_norm(vector) IS 'Euclidean length';

CREATE FUNCTION batch_dot_product(a vector, m anyarray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_dot_product(vector, anyarray) IS 'dot products with the rows of m';

CREATE FUNCTION batch_cosine_similarity(a vector, m anyarray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_cosine_similarity(vector, anyarray) IS
  'cosine similarities to the rows of m';

CREATE FUNCTION batch_distance(a vector, m anyarray, metric text DEFAULT 'l2')
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_distance(vector, anyarray, text) IS 'distances to the rows of m';

CREATE FUNCTION batch_knn(queries vector, m anyarray, k integer, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(vector, anyarray, integer, text) IS
  'the k rows of m nearest to each query';

CREATE FUNCTION dot_product(a halfvec, b halfvec)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION dot_product(halfvec, halfvec) IS 'dot product';

CREATE FUNCTION cosine_similarity(a halfvec, b halfvec)
  RETURNS float8
  AS 'MODULE_PATHNAME', 'pgexact_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION cosine_similarity(halfvec, halfvec) IS
  'cosine of the angle; NaN for a zero vector';

CREATE FUNCTION batch_dot_product(a halfvec, m anyarray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_dot_product'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_dot_product(halfvec, anyarray) IS 'dot products with the rows of m';

CREATE FUNCTION batch_cosine_similarity(a halfvec, m anyarray)
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_cosine_similarity'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_cosine_similarity(halfvec, anyarray) IS
  'cosine similarities to the rows of m';

CREATE FUNCTION batch_distance(a halfvec, m anyarray, metric text DEFAULT 'l2')
  RETURNS real[]
  AS 'MODULE_PATHNAME', 'pgexact_batch_distance'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_distance(halfvec, anyarray, text) IS 'distances to the rows of m';

CREATE FUNCTION batch_knn(queries halfvec, m anyarray, k integer, metric text DEFAULT 'l2')
  RETURNS TABLE (query_row integer, neighbor_row integer, rank integer, distance float8)
  AS 'MODULE_PATHNAME', 'pgexact_batch_knn'
  LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION batch_knn(halfvec, anyarray, integer, text) IS
  'the k rows of m nearest to each query';

-- The index, for pgvector's own operators

CREATE OPERATOR CLASS vector_l2_ops FOR TYPE vector USING exact AS
  OPERATOR 1 <-> (vector, vector) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS vector_l2_ops USING exact IS 'for ORDER BY <->';
COMMENT ON OPERATOR FAMILY vector_l2_ops USING exact IS 'for ORDER BY <->';

CREATE OPERATOR CLASS vector_cosine_ops FOR TYPE vector USING exact AS
  OPERATOR 2 <=> (vector, vector) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS vector_cosine_ops USING exact IS 'for ORDER BY <=>';
COMMENT ON OPERATOR FAMILY vector_cosine_ops USING exact IS 'for ORDER BY <=>';

CREATE OPERATOR CLASS vector_ip_ops FOR TYPE vector USING exact AS
  OPERATOR 3 <#> (vector, vector) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS vector_ip_ops USING exact IS 'for ORDER BY <#>';
COMMENT ON OPERATOR FAMILY vector_ip_ops USING exact IS 'for ORDER BY <#>';

CREATE OPERATOR CLASS halfvec_l2_ops FOR TYPE halfvec USING exact AS
  OPERATOR 1 <-> (halfvec, halfvec) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS halfvec_l2_ops USING exact IS 'for ORDER BY <->';
COMMENT ON OPERATOR FAMILY halfvec_l2_ops USING exact IS 'for ORDER BY <->';

CREATE OPERATOR CLASS halfvec_cosine_ops FOR TYPE halfvec USING exact AS
  OPERATOR 2 <=> (halfvec, halfvec) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS halfvec_cosine_ops USING exact IS 'for ORDER BY <=>';
COMMENT ON OPERATOR FAMILY halfvec_cosine_ops USING exact IS 'for ORDER BY <=>';

CREATE OPERATOR CLASS halfvec_ip_ops FOR TYPE halfvec USING exact AS
  OPERATOR 3 <#> (halfvec, halfvec) FOR ORDER BY float_ops;
COMMENT ON OPERATOR CLASS halfvec_ip_ops USING exact IS 'for ORDER BY <#>';
COMMENT ON OPERATOR FAMILY halfvec_ip_ops USING exact IS 'for ORDER BY <#>';
