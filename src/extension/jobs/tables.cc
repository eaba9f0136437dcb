// The SQL functions on whole tables.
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

}  // namespace

PGEXACT_FUNCTION(knn_join) {
  ResultSet result(fcinfo);
  const TableCall call(fcinfo, 5);
  if (call.has_null()) return 0;
  NeighbourCollector collector(
      DatumGetInt32(call[2]), [&](Datum query, Datum row, int32 rank, double distance) {
        result.add({query, row, Int32GetDatum(rank), Float8GetDatum(distance)});
      });
  const Metric metric = read_metric(call[3]);
  QuerySource queries(call[0], "queries_sql", call.key_type());
  QuerySource candidates(call[1], "candidates_sql", call.key_type());
  run_join({Operation::knn_join, Output::neighbours, metric, DatumGetBool(call[4])},
           call.key_type(), queries, candidates, collector);
  return 0;
}

}  // namespace pgexact
