// The part of a condition that a sieve can test, on an index's filter columns.
//
// It is recognised once, and turned into steps for each search, when the other sides' values are
// known. Whatever is not recognised or not known yet counts as true.
#pragma once

#include "extension/executor/conditions/json_test.h"
#include "extension/executor/conditions/keys.h"
#include "extension/executor/conditions/row_checks.h"

namespace pgexact::node {

class ColumnTest {
 public:
  struct Context {
    PlanState& node;
    std::span<const FilterColumn> columns;
    std::vector<std::unique_ptr<Keys>>& keys;  // gains those of the hashed subqueries that it tests
  };

  ColumnTest(Expr* condition, const Context& context);
  // The keys must outlive this.
  ColumnTest(Keys& keys, const Context& context);

  bool tests_a_column() const;
  // Adds the expressions of the columns that it tests. It may raise a PostgreSQL error.
  void list_columns(List*& expressions) const;

  // Reading keys may take `allowance` seconds.
  Steps steps(Reach reach, double allowance);

 private:
  enum class Kind {
    unknown,
    both,
    either,
    constant,
    fixed,
    comparison,
    any_of,
    none_of,
    keys,
    overlaps,
    contains,
    has_element,
    json
  };

  bool find_column(Expr* expression, const Context& context);
  void recognise_truth(Expr* operand, BoolTestType test, const Context& context);
  void recognise_operator(const OpExpr& call, const Context& context);
  void recognise_list(const ScalarArrayOpExpr& call, const Context& context);
  void recognise_keys(Keys& keys, const Context& context);
  void set_other(Kind kind, Expr* other, const Context& context);

  Steps joined_steps(Reach reach, double allowance);
  Steps steps_for(Datum other) const;
  Steps equal_to_any(std::span<const NullableDatum> others) const;
  Steps unequal_to_all(std::span<const NullableDatum> others) const;
  Steps one_step(uint32_t kind, std::span<const uint64_t> words) const {
    return Steps::one(kind, column_->values.first, words);
  }

  Kind kind_ = Kind::unknown;
  std::vector<ColumnTest> parts_;
  const FilterColumn* column_ = nullptr;
  FilterType type_{};
  int strategy_ = 0;
  FilterKind other_kind_{};
  std::optional<EarlyValue> other_;
  std::vector<uint64_t> ranges_;  // of a test with no other side
  Keys* keys_ = nullptr;
  std::optional<JsonTest> json_;
};

}  // namespace pgexact::node
