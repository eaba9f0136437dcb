// The SQL functions on whole tables.
#include "extension/jobs/clusters.h"
#include "extension/jobs/duplicates.h"
#include "extension/jobs/intake.h"
#include "extension/jobs/join.h"
#include "extension/jobs/query_source.h"
#include "extension/result_set.h"

extern "C" {
#include <catalog/pg_type.h>
}

namespace pgexact {
namespace {

// The arguments of a table function, after the optional first one that names the key type.
class TableCall {
 public:
  TableCall(FunctionCallInfo fcinfo, size_t count)
      : arguments_(std::span(fcinfo->args, static_cast<size_t>(PG_NARGS())).last(count)),
        key_type_(static_cast<size_t>(PG_NARGS()) == count ? INT8OID : pg([&] {
          return get_fn_expr_argtype(fcinfo->flinfo, 0);
        })) {}

  // Such a call returns no rows, as a strict function would; the key type's NULL rules that out.
  bool has_null() const {
    return std::any_of(arguments_.begin(), arguments_.end(),
                       [](const NullableDatum& argument) { return argument.isnull; });
  }

  Datum operator[](size_t index) const { return arguments_[index].value; }
  const KeyType& key_type() const { return key_type_; }

 private:
  std::span<const NullableDatum> arguments_;
  KeyType key_type_;
};

double read_max_distance(Datum argument) {
  if (!std::isnan(DatumGetFloat8(argument))) return DatumGetFloat8(argument);
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "max_distance cannot be NaN"};
}

}  // namespace

PGEXACT_FUNCTION(knn_join) {
  ResultSet result(fcinfo);
  const TableCall call(fcinfo, 5);
  if (call.has_null()) return 0;
  NeighbourCollector collector(
      read_count(call[2], "k"), [&](Datum query, Datum row, int32 rank, double distance) {
        result.add({query, row, Int32GetDatum(rank), Float8GetDatum(distance)});
      });
  const Metric metric = read_metric(call[3]);
  QuerySource queries(call[0], "queries_sql", call.key_type());
  QuerySource candidates(call[1], "candidates_sql", call.key_type());
  run_join({Operation::knn_join, Output::neighbours, metric, DatumGetBool(call[4])},
           call.key_type(), queries, candidates, collector);
  return 0;
}

PGEXACT_FUNCTION(similarity_join) {
  ResultSet result(fcinfo);
  const TableCall call(fcinfo, 4);
  if (call.has_null()) return 0;
  PairCollector collector(read_max_distance(call[2]),
                          [&](Datum left, Datum right, double distance) {
                            result.add({left, right, Float8GetDatum(distance)});
                          });
  const Metric metric = read_metric(call[3]);
  QuerySource left(call[0], "left_sql", call.key_type());
  QuerySource right(call[1], "right_sql", call.key_type());
  run_join({Operation::similarity_join, Output::pairs, metric}, call.key_type(), left, right,
           collector);
  return 0;
}

PGEXACT_FUNCTION(duplicate_groups) {
  ResultSet result(fcinfo);
  const TableCall call(fcinfo, 3);
  if (call.has_null()) return 0;
  QuerySource rows(call[0], "rows_sql", call.key_type());
  find_duplicates(rows, call.key_type(), KeyOrder(call.key_type(), PG_GET_COLLATION()),
                  read_metric(call[2]), read_max_distance(call[1]), [&](Datum key, Datum group) {
                    result.add({key, group});
                  });
  return 0;
}

PGEXACT_FUNCTION(kmeans) {
  ResultSet result(fcinfo);
  const TableCall call(fcinfo, 5);
  if (call.has_null()) return 0;
  const KmeansOptions options{read_metric(call[2]), read_count(call[1], "k"),
                              read_count(call[3], "max_iterations", 0),
                              static_cast<uint64_t>(DatumGetInt64(call[4]))};
  if (options.metric != Metric::l2 && options.metric != Metric::cosine) {
    throw SqlError{
        ERRCODE_INVALID_PARAMETER_VALUE, "kmeans cannot use metric \"" + read_text(call[2]) + "\"",
        "Under it, the mean of a cluster is not its nearest point.", "Use \"l2\" or \"cosine\"."};
  }
  QuerySource rows(call[0], "rows_sql", call.key_type());
  int32 number = 0;
  find_clusters(rows, call.key_type(), options, [&](const Cluster& cluster) {
    const OwnedContext memory;
    const InContext for_row(memory.get());
    const NewArray centroid = new_array(Element::float32, std::array{cluster.centre.shape.dims});
    cluster.centre.store_as(Element::float32, centroid.elements);
    result.add({Int32GetDatum(++number), bigint_column(cluster.members.size()), centroid.datum,
                Float8GetDatum(cluster.inertia), call.key_type().make_array(cluster.members)});
  });
  return 0;
}

}  // namespace pgexact
