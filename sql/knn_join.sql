CREATE TABLE items (id integer, name text, e real[]);
INSERT INTO items VALUES
  (1, 'a', '{0,0}'), (2, 'b', '{1,0}'), (3, 'c', '{0,1}'), (4, 'd', NULL), (5, 'a', '{4,3}');

SELECT * FROM knn_join('SELECT id, e FROM items', 'SELECT id, e FROM items', 2)
WHERE query_id <> 5;
SELECT * FROM knn_join('VALUES (7, ARRAY[2,0])', 'SELECT id, e FROM items', 100, 'inner_product');
SELECT * FROM knn_join(NULL::text, 'SELECT name, e FROM items WHERE id = 1',
                       'SELECT name, e FROM items', 5, exclude_self => true);
SELECT count(*) FROM knn_join('SELECT id, e FROM items', 'SELECT id, e FROM items WHERE false', 1);
SELECT count(*) FROM knn_join('SELECT id, e FROM items WHERE false', 'SELECT id, e FROM items', 1);

\set SHOW_CONTEXT never
SELECT * FROM knn_join('SELECT id FROM items', 'SELECT id, e FROM items', 1);
SELECT * FROM knn_join('SELECT id, e FROM items', 'SELECT id, name FROM items', 1);
SELECT * FROM knn_join('SELECT name, e FROM items', 'SELECT name, e FROM items', 1);
SELECT * FROM knn_join('DELETE FROM items RETURNING id, e', 'SELECT id, e FROM items', 1);
SELECT * FROM knn_join('SELECT id, e FROM items; SELECT 1', 'SELECT id, e FROM items', 1);
SELECT * FROM knn_join('SELECT id, e FROM items', 'VALUES (9, ARRAY[1,2,3])', 1);
SELECT * FROM knn_join('SELECT NULL::int, e FROM items', 'SELECT id, e FROM items', 1);
SELECT * FROM knn_join('SELECT id, e FROM items', 'SELECT id, e FROM items', 1, 'dot');
DROP TABLE items;
