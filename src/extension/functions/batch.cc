// The SQL functions on batches of arrays.
#include <array>

#include "extension/functions/arguments.h"
#include "extension/functions/jobs/join.h"
#include "extension/offload/settings.h"
#include "extension/pg/result_set.h"
#include "extension/types/values.h"
#include "jobs/maxsim.h"

extern "C" {
#include <catalog/pg_type.h>
}

namespace pgexact {
namespace {

struct Arguments {
  Matrix first;
  Matrix second;

  Arguments(FunctionCallInfo fcinfo, VectorsIn in_first, VectorsIn in_second = VectorsIn::rows)
      : first(read_matrix(PG_GETARG_DATUM(0), argument_formats(fcinfo).first, in_first)),
        second(read_matrix(PG_GETARG_DATUM(1), argument_formats(fcinfo).second, in_second)) {}
};

void join_matrices(const JoinOptions& options, MatrixSource queries, MatrixSource candidates,
                   JoinCollector& collector) {
  run_join(options, KeyType(INT4OID), queries, candidates, collector);
}

Datum all_values(const JoinOptions& options, const Matrix& a, const MatrixSource& other,
                 size_t columns) {
  const std::array lengths{a.rows.count, columns};
  const NewArray result = new_array(Element::float32, std::span(lengths).subspan(a.was_vector));
  ValueCollector collector(static_cast<float*>(result.elements), columns);
  join_matrices(options, {a.rows, "a"}, other, collector);
  return result.datum;
}

Datum row_values(FunctionCallInfo fcinfo, const JoinOptions& options) {
  const Arguments arguments(fcinfo, VectorsIn::rows_or_itself);
  const Rows& m = arguments.second.rows;
  return all_values(options, arguments.first, {m, "m"}, m.count);
}

}  // namespace

PGEXACT_FUNCTION(batch_dot_product) {
  return row_values(fcinfo,
                    {Operation::batch_dot_product, Output::similarities, Metric::inner_product});
}

PGEXACT_FUNCTION(batch_cosine_similarity) {
  return row_values(fcinfo,
                    {Operation::batch_cosine_similarity, Output::similarities, Metric::cosine});
}

PGEXACT_FUNCTION(batch_distance) {
  return row_values(
      fcinfo, {Operation::batch_distance, Output::distances, read_metric(PG_GETARG_DATUM(2))});
}

PGEXACT_FUNCTION(matmul) {
  const Arguments arguments(fcinfo, VectorsIn::rows, VectorsIn::columns);
  const Rows& b = arguments.second.rows;
  const size_t inner = arguments.first.rows.shape.dims;
  if (inner != b.count) {
    throw SqlError{
        ERRCODE_DATA_EXCEPTION,
        "different inner dimensions " + std::to_string(inner) + " and " + std::to_string(b.count),
        "The first matrix must have as many columns as the second has rows."};
  }
  return all_values({Operation::matmul, Output::similarities, Metric::inner_product},
                    arguments.first, {b, "b", MatrixSource::by_columns}, b.shape.dims);
}

PGEXACT_FUNCTION(batch_knn) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 3, {"metric"});
  if (call.has_null()) return 0;
  NeighbourCollector collector(
      call.count(2, "k"), [&](Datum query, Datum row, int32 rank, double distance) {
        result.add({query, row, Int32GetDatum(rank), Float8GetDatum(distance)});
      });
  const Metric metric = call.metric(3);
  const Arguments arguments(fcinfo, VectorsIn::rows_or_itself);
  join_matrices({Operation::batch_knn, Output::neighbours, metric},
                {arguments.first.rows, "queries"}, {arguments.second.rows, "m"}, collector);
  return 0;
}

PGEXACT_FUNCTION(maxsim) {
  const Arguments arguments(fcinfo, VectorsIn::rows);
  if (settings::offload == settings::offload_off || settings::offload == settings::offload_auto) {
    static SmallMaxsim small;
    const Stopwatch computing;
    if (const std::optional<double> total =
            small.score(arguments.first.rows, arguments.second.rows)) {
      count_local_call(Operation::maxsim, computing.seconds());
      return Float8GetDatum(*total);
    }
  }
  double total = 0;
  NeighbourCollector collector(1, [&](Datum /*query*/, Datum /*row*/, int32 /*rank*/,
                                      double negated_product) { total -= negated_product; });
  join_matrices({Operation::maxsim, Output::neighbours, Metric::inner_product},
                {arguments.first.rows, "query_tokens"}, {arguments.second.rows, "document_tokens"},
                collector);
  if (!std::isfinite(total)) {
    throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                   "result is out of range for double precision"};
  }
  return Float8GetDatum(total);
}

}  // namespace pgexact
