// The rows of a user's query that returns (key, vector).
//
// It runs once, read-only, as the caller and under the caller's snapshot. Rows are pushed to the
// visitor as the executor makes them, so they are never stored. NULL vectors are skipped.
#pragma once

#include "extension/functions/jobs/keys.h"
#include "extension/functions/jobs/source.h"
#include "extension/pg/toast_reader.h"
#include "extension/types/values.h"

extern "C" {
#include <executor/tuptable.h>
}

namespace pgexact {

class QuerySource final : public Source {
 public:
  // Parses the query and checks its columns. `argument` is its name in errors.
  QuerySource(Datum sql, const char* argument, const KeyType& key_type);

  const std::string& sql() const { return sql_; }
  Element element() const override { return type_.element; }
  void for_each(const Visit& visit) override;
  void blame(Datum key, SqlError& error) const override;
  [[noreturn]] void reject_null_key() const;

 private:
  struct Receiver;

  VectorType check_columns(TupleDesc columns) const;
  [[noreturn]] void reject(std::string detail, std::string hint = "") const;
  void take_row(TupleTableSlot* slot, ToastReader& toast, const Visit& visit) const;

  std::string sql_;
  const char* argument_;
  const KeyType& key_type_;
  VectorType type_{};
};

}  // namespace pgexact
