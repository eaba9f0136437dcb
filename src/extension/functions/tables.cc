// The SQL functions on whole tables.
#include "extension/functions/arguments.h"
#include "extension/functions/jobs/clusters.h"
#include "extension/functions/jobs/diverse_rows.h"
#include "extension/functions/jobs/duplicates.h"
#include "extension/functions/jobs/indexed_queries.h"
#include "extension/functions/jobs/join.h"
#include "extension/functions/jobs/patterns.h"
#include "extension/functions/jobs/query_source.h"
#include "extension/pg/result_set.h"

extern "C" {
#include <catalog/pg_type.h>
#include <utils/lsyscache.h>
}

namespace pgexact {
namespace {

constexpr size_t usual_pairs = 16;  // for each query

Oid schema_of(FunctionCallInfo fcinfo) {
  return pg([&] { return get_func_namespace(fcinfo->flinfo->fn_oid); });
}

}  // namespace

PGEXACT_FUNCTION(knn_join) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 3, {"metric", "exclude_self"});
  if (call.has_null()) return 0;
  const KeyType key_type(call.key_type());
  const auto emit = [&](Datum query, Datum row, int32 rank, double distance) {
    result.add({query, row, Int32GetDatum(rank), Float8GetDatum(distance)});
  };
  NeighbourCollector collector(call.count(2, "k"), emit);
  const JoinOptions options{Operation::knn_join, Output::neighbours, call.metric(3), call.flag(4)};
  QuerySource all_queries(call[0], "queries_sql", key_type, options.metric);
  QuerySource candidates(call[1], "candidates_sql", key_type, options.metric);
  IndexedQueries queries(
      all_queries,
      {candidates, options.metric, schema_of(fcinfo), collector.k(), options.exclude_equal_keys},
      key_type, emit);
  run_join(options, key_type, queries, candidates, collector);
  return 0;
}

PGEXACT_FUNCTION(similarity_join) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 3, {"metric"});
  if (call.has_null()) return 0;
  const KeyType key_type(call.key_type());
  const double max_distance = call.max_distance(2);
  const Metric metric = call.metric(3);
  QuerySource left(call[0], "left_sql", key_type, metric);
  QuerySource right(call[1], "right_sql", key_type, metric);
  const auto search_of = [&](const QuerySource& side) {
    return IndexSearch{side, metric, schema_of(fcinfo), usual_pairs, false, max_distance};
  };
  // Either side can be the one that is searched.
  const auto is_indexed = [&](const QuerySource& side) {
    const IndexSearch search = search_of(side);
    return pg([&] { return search_query(search, key_type.oid()); }) != nullptr;
  };
  const bool is_swapped = !is_indexed(right) && is_indexed(left);
  const auto emit = [&](Datum query, Datum row, double distance) {
    result.add({is_swapped ? row : query, is_swapped ? query : row, Float8GetDatum(distance)});
  };
  PairCollector collector(max_distance, emit);
  QuerySource& candidates = is_swapped ? left : right;
  IndexedQueries queries(
      is_swapped ? right : left, search_of(candidates), key_type,
      [&](Datum query, Datum row, int32 /*rank*/, double distance) { emit(query, row, distance); });
  run_join({Operation::similarity_join, Output::pairs, metric}, key_type, queries, candidates,
           collector);
  return 0;
}

PGEXACT_FUNCTION(pattern_join) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 2, {});
  if (call.has_null()) return 0;
  match_patterns(call[0], call[1], KeyType(call.key_type()), [&](Datum row, Datum pattern) {
    result.add({row, pattern});
  });
  return 0;
}

PGEXACT_FUNCTION(duplicate_groups) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 2, {"metric"});
  if (call.has_null()) return 0;
  const KeyType key_type(call.key_type());
  QuerySource rows(call[0], "rows_sql", key_type, call.metric(2));
  find_duplicates(rows, key_type, KeyOrder(key_type, PG_GET_COLLATION()), call.metric(2),
                  call.max_distance(1), [&](Datum key, Datum group) {
                    result.add({key, group});
                  });
  return 0;
}

PGEXACT_FUNCTION(diversify) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 3, {"relevance", "metric"});
  if (call.has_null()) return 0;
  const KeyType key_type(call.key_type());
  const DiversityOptions options{call.metric(4), call.count(2, "k"), call.number(3)};
  if (!(options.relevance >= 0 && options.relevance <= 1))
    throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "relevance must be from 0 to 1"};
  const Vector query = call.vector(1);
  check_metric_fits(options.metric, query.shape.element);
  QuerySource rows(call[0], "rows_sql", key_type, options.metric);
  if (!is_dense(rows.element())) rows.query().reject_column(1, "Cast it to vector.");
  int32 rank = 0;
  choose_diverse_rows(rows, key_type, query, options, [&](Datum key, double distance) {
    result.add({key, Int32GetDatum(++rank), Float8GetDatum(distance)});
  });
  return 0;
}

PGEXACT_FUNCTION(kmeans) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 2, {"metric", "max_iterations", "seed"});
  if (call.has_null()) return 0;
  const KeyType key_type(call.key_type());
  const KmeansOptions options{call.metric(2), call.count(1, "k"),
                              call.count(3, "max_iterations", 0),
                              static_cast<uint64_t>(call.bigint(4))};
  if (options.metric != Metric::l2 && options.metric != Metric::cosine) {
    throw SqlError{
        ERRCODE_INVALID_PARAMETER_VALUE, "kmeans cannot use metric \"" + read_text(call[2]) + "\"",
        "Under it, the mean of a cluster is not its nearest point.", "Use \"l2\" or \"cosine\"."};
  }
  QuerySource rows(call[0], "rows_sql", key_type, options.metric);
  if (!is_dense(rows.element())) rows.query().reject_column(1, "Cast it to vector.");
  int32 number = 0;
  find_clusters(rows, key_type, options, [&](const Cluster& cluster) {
    const OwnedContext memory;
    const InContext for_row(memory.get());
    const NewArray centroid = new_array(Element::float32, std::array{cluster.centre.shape.dims});
    cluster.centre.store_as(Element::float32, centroid.elements);
    result.add({Int32GetDatum(++number), bigint_column(cluster.members.size()), centroid.datum,
                Float8GetDatum(cluster.inertia), key_type.make_array(cluster.members)});
  });
  return 0;
}

}  // namespace pgexact
