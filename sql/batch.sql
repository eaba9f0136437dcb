\set VERBOSITY terse

SELECT batch_dot_product('{1,2}', '{{1,0},{0,1},{2,2}}');
SELECT batch_dot_product(ARRAY[[1,2],[3,4]], ARRAY[[1,0],[0,1],[2,2]]);
SELECT batch_cosine_similarity('{1,0}', '{{2,0},{0,3},{-1,0},{0,0}}');
SELECT metric, batch_distance('{0,1}'::real[], '{{3,5},{0,1}}', metric)
FROM unnest(ARRAY['l2', 'L1', 'Inner_Product']) metric;
SELECT matmul('{{1,2,3},{4,5,6}}', '{{1,0},{0,1},{1,1}}');
SELECT maxsim('{{1,0},{0,1}}', '{{2,0},{1,3},{-5,-5}}');

-- Equal distances rank in input order, and a zero vector keeps its row number but is no neighbour.
SELECT * FROM batch_knn('{{0,0},{5,5}}', '{{1,0},{0,1},{5,5}}', 2);
SELECT * FROM batch_knn('{{0,0},{1,0}}', '{{0,0},{0,1},{2,0}}', 5, metric => 'cosine');

SELECT batch_distance('{1}', '{{1}}', 'manhattan');
SELECT batch_distance('{1,2}', '{1,2}');
SELECT batch_distance('{{{1}}}', '{{1}}');
SELECT matmul('{{1,2}}', '{{1,2}}');
SELECT * FROM batch_knn('{1}', '{{1}}', 0);
SELECT batch_dot_product('{1e30}'::real[], '{{1e30}}');
SELECT batch_distance(m, m) FROM array_fill(1::real, ARRAY[20000,1]) m;
