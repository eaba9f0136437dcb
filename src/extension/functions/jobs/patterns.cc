#include "extension/functions/jobs/patterns.h"

#include "extension/functions/jobs/join.h"
#include "extension/functions/jobs/user_query.h"

namespace pgexact {
namespace {

constexpr QueryForm flags_form{"rows_sql", "(key, flags)", 2, 2, 1, "SELECT id, flags FROM items"};
constexpr QueryForm patterns_form{"patterns_sql",
                                  "(key, required [, forbidden])",
                                  2,
                                  3,
                                  1,
                                  "SELECT id, required, forbidden FROM rules"};

// Where patterns forbid bits, their two masks make one string, and a row's flags are followed by
// their complement. So a match is always a subset.
class MaskSource final : public Source {
 public:
  enum Kind { patterns, flags, flags_and_complement };

  // `length` is that of all strings on both sides, or 0 before the first.
  MaskSource(const UserQuery& query, Kind kind, size_t& length)
      : query_(query), kind_(kind), length_(length) {
    for (size_t column = 1; column < query.column_count(); ++column) {
      const std::optional<VectorType> type = vector_type(query.type_of(column));
      if (!type || type->element != Element::bit)
        query.reject_column(column, "Flags and masks are bit, varbit, bytea or integers.");
      formats_.push_back(type->format);
    }
  }

  Element element() const override { return Element::bit; }
  void blame(Datum key, SqlError& error) const override { query_.blame(key, error); }

  void for_each(const Visit& visit) override {
    query_.for_each([&](const QueryRow& row) {
      if (kind_ != patterns && row.nulls[1]) return;
      try {
        read(row);
      } catch (SqlError& error) {
        blame(row.values[0], error);
        throw;
      }
      visit(row.values[0], {words_.data(), {Element::bit, 64 * words_.size()}});
    });
  }

 private:
  void read(const QueryRow& row) {
    words_.clear();
    for (size_t column = 1; const Format format : formats_) {
      if (row.nulls[column]) query_.reject_null("mask");
      const size_t length = append_bits(
          format == Format::integer ? row.values[column] : row.fetched(column), format, words_);
      if (length_ != 0 && length != length_) throw_dims_differ(length_, length, Element::bit);
      length_ = length;
      ++column;
    }
    if (kind_ != flags_and_complement) return;
    for (size_t i = 0, count = words_.size(); i < count; ++i) words_.push_back(~words_[i]);
  }

  const UserQuery& query_;
  Kind kind_;
  size_t& length_;
  std::vector<Format> formats_;
  std::vector<uint64_t> words_;
};

}  // namespace

void match_patterns(Datum rows_sql, Datum patterns_sql, const KeyType& key_type,
                    const std::function<void(Datum row, Datum pattern)>& emit) {
  const UserQuery rows_query(rows_sql, flags_form, key_type);
  const UserQuery patterns_query(patterns_sql, patterns_form, key_type);
  const bool forbids = patterns_query.column_count() == 3;
  size_t length = 0;
  MaskSource rows(rows_query, forbids ? MaskSource::flags_and_complement : MaskSource::flags,
                  length);
  MaskSource patterns(patterns_query, MaskSource::patterns, length);
  PairCollector collector(
      0, [&](Datum pattern, Datum row, double /*distance*/) { emit(row, pattern); });
  run_join({Operation::pattern_join, Output::pairs, Metric::subset}, key_type, patterns, rows,
           collector);
}

}  // namespace pgexact
