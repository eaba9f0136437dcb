// A query that the user gave to a table function.
//
// It runs once, read-only, as the caller and under the caller's snapshot. Rows are pushed to a
// visitor as the executor makes them, so they are never stored.
#pragma once

#include <functional>

#include "extension/functions/jobs/keys.h"
#include "extension/pg/toast_reader.h"
#include "extension/types/values.h"

namespace pgexact {

// What a function takes of a query.
struct QueryForm {
  const char* argument;  // its name
  const char* columns;   // as in "(key, vector)"
  size_t least_columns;
  size_t most_columns;
  size_t keys;  // how many of its first columns are keys
  const char* example;
};

// It lasts for one visit, during which the current memory context is the row's own.
struct QueryRow {
  // For a column of a type whose length varies.
  Datum fetched(size_t column) const { return toast.fetch(values[column]); }

  const Datum* values;
  const bool* nulls;  // never a key
  ToastReader& toast;
};

class UserQuery {
 public:
  // Parses the query, and checks its number of columns and its keys. The key type must outlive it.
  UserQuery(Datum sql, const QueryForm& form, const KeyType& key_type);

  const std::string& sql() const { return sql_; }
  const KeyType& key_type() const { return key_type_; }
  // Whether running it again would give the same rows.
  bool is_repeatable() const { return is_repeatable_; }
  size_t column_count() const { return types_.size(); }
  Oid type_of(size_t column) const { return types_.at(column); }

  void for_each(const std::function<void(const QueryRow&)>& visit) const;

  // Raise 22023, since the query is not of its form.
  [[noreturn]] void reject(std::string detail, std::string hint = "") const;
  [[noreturn]] void reject_column(size_t column, std::string hint = "") const;
  // Raises 22004.
  [[noreturn]] void reject_null(const std::string& what) const;
  // Adds to an error's detail which row it is about.
  void blame(Datum key, SqlError& error) const;

 private:
  struct Receiver;

  std::string sql_;
  QueryForm form_;
  const KeyType& key_type_;
  std::vector<Oid> types_;
  bool is_repeatable_ = false;
};

}  // namespace pgexact
