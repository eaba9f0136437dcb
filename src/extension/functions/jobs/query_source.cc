#include "extension/functions/jobs/query_source.h"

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

void QuerySource::for_each(const Visit& visit) {
  std::vector<uint64_t> words;
  query_.for_each([&](const QueryRow& row) {
    if (row.nulls[1]) return;
    Vector vector{};
    try {
      const Datum value = type_.format == Format::integer ? row.values[1] : row.fetched(1);
      if (type_.element == Element::bit) {
        words.clear();
        vector.shape = {Element::bit, append_bits(value, type_.format, words)};
        vector.data = words.data();
      } else {
        vector = read_vector(value, type_.format);
      }
    } catch (SqlError& error) {
      blame(row.values[0], error);
      throw;
    }
    visit(row.values[0], vector);
  });
}

}  // namespace pgexact
