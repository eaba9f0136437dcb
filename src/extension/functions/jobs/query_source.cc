#include "extension/functions/jobs/query_source.h"

#include "extension/functions/jobs/detoast_queue.h"
#include "extension/offload/placement.h"

namespace pgexact {

QuerySource::QuerySource(Datum sql, const char* argument, const KeyType& key_type, Metric metric)
    : query_(sql, {argument, "(key, vector)", 2, 2, 1, "SELECT id, embedding FROM items"},
             key_type) {
  const std::optional<VectorType> type = vector_type(query_.type_of(1));
  if (!type) query_.reject_column(1);
  type_ = *type;
  if (type_.format == Format::integer && base_type(query_.type_of(1)) != INT8OID)
    query_.reject_column(1, is_of_bits(metric) ? "Cast it to bit(32)." : "");
  if (type_.element == Element::bit && !is_of_bits(metric))
    query_.reject_column(1, "A bit string needs the metric \"hamming\" or \"jaccard\".");
}

void QuerySource::allow_parallel_mode() { may_use_workers_ = most_job_helpers() > 0; }

void QuerySource::for_each(const Visit& visit) {
  std::vector<uint64_t> words;
  const auto visit_value = [&](Datum key, Datum value) {
    Vector vector{};
    try {
      if (type_.element == Element::bit) {
        words.clear();
        vector.shape = {Element::bit, append_bits(value, type_.format, words)};
        vector.data = words.data();
      } else {
        vector = read_vector(value, type_.format);
      }
    } catch (SqlError& error) {
      blame(key, error);
      throw;
    }
    visit(key, vector);
  };
  DetoastQueue queue(query_.key_type(), visit_value);
  query_.for_each([&](const QueryRow& row) {
    if (row.nulls[1]) return;
    if (type_.format == Format::integer) {
      visit_value(row.values[0], row.values[1]);
    } else if (!may_use_workers_ || !queue.add(row.values[0], row.values[1])) {
      visit_value(row.values[0], row.fetched(1));
    }
  });
  queue.flush();
}

}  // namespace pgexact
