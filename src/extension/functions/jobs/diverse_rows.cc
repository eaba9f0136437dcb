#include "extension/functions/jobs/diverse_rows.h"

#include <list>

#include "extension/functions/jobs/row_store.h"

namespace pgexact {
namespace {

struct Contender {
  size_t number;
  std::vector<std::byte> elements;
  double from_query;
  double from_chosen = HUGE_VAL;  // the nearest of them
};

double checked_distance(Metric metric, const Vector& a, const Vector& b) {
  const double found = distance(metric, a, b);
  if (!std::isinf(found)) return found;
  throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range for double precision"};
}

}  // namespace

void choose_diverse_rows(QuerySource& rows, const KeyType& key_type, const Vector& query,
                         const DiversityOptions& options,
                         const std::function<void(Datum key, double distance)>& emit) {
  KeyList keys(key_type);
  std::list<Contender> left;
  const Shape shape{rows.element(), query.shape.dims};
  rows.for_each([&](Datum key, const Vector& row) {
    try {
      if (row.shape.dims != shape.dims) throw_dims_differ(shape.dims, row.shape.dims);
      check_finite(row);
      const double from_query = checked_distance(options.metric, query, row);
      if (std::isnan(from_query)) return;  // a zero vector under cosine
      left.push_back({keys.size(), std::vector<std::byte>(shape.row_bytes()), from_query});
    } catch (SqlError& error) {
      rows.blame(key, error);
      throw;
    }
    row.store_as(shape.element, left.back().elements.data());
    keys.add(key);
    if (keys.size() * (shape.row_bytes() + sizeof(Contender)) <= batch_memory()) return;
    throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the rows to diversify do not fit in memory", "",
                   "Give rows_sql a LIMIT, or raise pgexact.batch_memory."};
  });

  for (size_t rank = 0; rank < options.k && !left.empty(); ++rank) {
    const auto best = std::ranges::min_element(left, {}, [&](const Contender& one) {
      if (rank == 0) return one.from_query;
      return options.relevance * one.from_query - (1 - options.relevance) * one.from_chosen;
    });
    const Contender chosen = std::move(*best);
    left.erase(best);
    emit(keys[chosen.number], chosen.from_query);
    check_interrupts();
    for (Contender& one : left) {
      one.from_chosen = std::min(one.from_chosen,
                                 checked_distance(options.metric, {chosen.elements.data(), shape},
                                                  {one.elements.data(), shape}));
    }
  }
}

}  // namespace pgexact
