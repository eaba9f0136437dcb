// The rows of a user's query that returns (key, vector). NULL vectors are skipped.
#pragma once

#include "extension/functions/jobs/source.h"
#include "extension/functions/jobs/user_query.h"

namespace pgexact {

class QuerySource final : public Source {
 public:
  // Parses the query, and checks its columns against the metric. `argument` is its name in errors.
  QuerySource(Datum sql, const char* argument, const KeyType& key_type, Metric metric);

  const UserQuery& query() const { return query_; }
  Element element() const override { return type_.element; }
  void for_each(const Visit& visit) override;
  void allow_parallel_mode() override;
  std::optional<std::string_view> identity() const override {
    return query_.is_repeatable() ? std::optional<std::string_view>(query_.sql()) : std::nullopt;
  }
  void blame(Datum key, SqlError& error) const override { query_.blame(key, error); }

 private:
  UserQuery query_;
  VectorType type_{};
  bool may_use_workers_ = false;
};

}  // namespace pgexact
