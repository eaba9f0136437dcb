// Recognising a condition. column_steps.cc turns it into steps.
#include "extension/executor/conditions/column_tests.h"

namespace pgexact::node {
namespace {

using index::least_value;
using index::null_value;

std::optional<FilterType> filter_type_of(Expr* expression) {
  return pg([&] { return index::filter_type(type_of(expression)); });
}

bool is_fixed(Expr* expression) {
  return pg([&] { return EarlyValue::suits(expression); });
}

// 0 if there is none.
int strategy_for(const FilterColumn& column, Oid operation, Oid collation,
                 std::optional<FilterType> other) {
  if (!other || operation == InvalidOid) return 0;
  return pg([&] {
    Oid type = type_of(column.expression);
    if (column.type.is_array) type = get_base_element_type(type);
    return strategy_of(operation, collation, type, {column.type.kind, false}, other->kind);
  });
}

}  // namespace

ColumnTest::ColumnTest(Expr* condition, const Context& context) {
  if (is_fixed(condition)) {
    kind_ = Kind::constant;
    other_.emplace(condition, context.node);
  } else if (is_andclause(condition) || is_orclause(condition)) {
    kind_ = is_andclause(condition) ? Kind::both : Kind::either;
    for (Expr* part : items<Expr>(as<BoolExpr>(condition)->args))
      parts_.emplace_back(part, context);
  } else if (is_notclause(condition)) {
    recognise_truth(get_notclausearg(condition), IS_FALSE, context);
  } else if (IsA(condition, BooleanTest)) {
    recognise_truth(as<BooleanTest>(condition)->arg, as<BooleanTest>(condition)->booltesttype,
                    context);
  } else if (find_column(condition, context)) {
    recognise_truth(condition, IS_TRUE, context);
  } else if (IsA(condition, NullTest) && find_column(as<NullTest>(condition)->arg, context)) {
    kind_ = Kind::fixed;
    const bool is_null = as<NullTest>(condition)->nulltesttype == IS_NULL;
    ranges_ = {is_null ? null_value : least_value, is_null ? null_value : UINT64_MAX};
  } else if (IsA(condition, OpExpr) && list_length(as<OpExpr>(condition)->args) == 2) {
    recognise_operator(*as<OpExpr>(condition), context);
  } else if (IsA(condition, ScalarArrayOpExpr)) {
    recognise_list(*as<ScalarArrayOpExpr>(condition), context);
  } else if (std::unique_ptr<Keys> keys = Keys::of_subquery(condition, context.node)) {
    recognise_keys(*keys, context);
    if (kind_ == Kind::keys) context.keys.push_back(std::move(keys));
  }
  if (kind_ == Kind::unknown) json_ = JsonTest::of(condition, context.columns, context.node);
  if (!json_) return;
  kind_ = Kind::json;
  column_ = &json_->column();
}

ColumnTest::ColumnTest(Keys& keys, const Context& context) { recognise_keys(keys, context); }

bool ColumnTest::tests_a_column() const {
  const auto tests = std::mem_fn(&ColumnTest::tests_a_column);
  if (kind_ == Kind::either && std::ranges::count(parts_, Kind::unknown, &ColumnTest::kind_) > 0)
    return false;
  return parts_.empty() ? kind_ > Kind::constant : std::ranges::any_of(parts_, tests);
}

void ColumnTest::list_columns(List*& expressions) const {
  for (const ColumnTest& part : parts_) part.list_columns(expressions);
  if (kind_ > Kind::constant) expressions = list_append_unique(expressions, column_->expression);
}

// Also notes the column and its type.
bool ColumnTest::find_column(Expr* expression, const Context& context) {
  for (const FilterColumn& column : context.columns) {
    if (!pg([&] { return equal(without_relabel(expression), without_relabel(column.expression)); }))
      continue;
    column_ = &column;
    type_ = column.type;
    return true;
  }
  return false;
}

void ColumnTest::recognise_truth(Expr* operand, BoolTestType test, const Context& context) {
  if (!find_column(operand, context)) return;
  kind_ = Kind::fixed;
  const auto keep_if = [&](uint64_t value, std::initializer_list<BoolTestType> tests) {
    if (std::ranges::count(tests, test) > 0) ranges_.insert(ranges_.end(), 2, value);
  };
  keep_if(null_value, {IS_UNKNOWN, IS_NOT_TRUE, IS_NOT_FALSE});
  keep_if(index::ordered_value(0), {IS_FALSE, IS_NOT_TRUE, IS_NOT_UNKNOWN});
  keep_if(index::ordered_value(1), {IS_TRUE, IS_NOT_FALSE, IS_NOT_UNKNOWN});
}

void ColumnTest::set_other(Kind kind, Expr* other, const Context& context) {
  if (!is_fixed(other)) return;
  kind_ = kind;
  other_kind_ = filter_type_of(other)->kind;
  other_.emplace(other, context.node);
}

void ColumnTest::recognise_operator(const OpExpr& call, const Context& context) {
  const std::span<Expr* const> sides = items<Expr>(call.args);
  const bool column_first = find_column(sides[0], context);
  if (!column_first && !find_column(sides[1], context)) return;
  Expr* other = sides[column_first ? 1 : 0];
  const std::optional<FilterType> other_type = filter_type_of(other);
  if (!other_type || other_type->is_array != type_.is_array) return;
  const Oid operation = column_first ? call.opno : pg([&] { return get_commutator(call.opno); });
  if (!type_.is_array) {
    strategy_ = strategy_for(*column_, operation, call.inputcollid, other_type);
    if (strategy_ != 0) set_other(Kind::comparison, other, context);
    return;
  }
  const Oid function = pg([&] { return get_opcode(operation); });
  if (!pg([&] { return has_plain_equality(type_.kind, call.inputcollid); })) return;
  if (function == F_ARRAYOVERLAP) set_other(Kind::overlaps, other, context);
  if (function == F_ARRAYCONTAINS) set_other(Kind::contains, other, context);
}

void ColumnTest::recognise_list(const ScalarArrayOpExpr& call, const Context& context) {
  const std::span<Expr* const> sides = items<Expr>(call.args);
  if (find_column(sides[0], context) && !type_.is_array) {
    const int strategy =
        strategy_for(*column_, call.opno, call.inputcollid, filter_type_of(sides[1]));
    if (call.useOr && strategy == BTEqualStrategyNumber) set_other(Kind::any_of, sides[1], context);
    if (!call.useOr && strategy == not_equal_strategy) set_other(Kind::none_of, sides[1], context);
  } else if (call.useOr && find_column(sides[1], context)) {
    const std::optional<FilterType> other = filter_type_of(sides[0]);
    if (strategy_for(*column_, call.opno, call.inputcollid, other) == BTEqualStrategyNumber) {
      set_other(Kind::has_element, sides[0], context);
    }
  }
}

void ColumnTest::recognise_keys(Keys& keys, const Context& context) {
  const Keys::Comparison& test = keys.comparison();
  if (!find_column(test.column, context) || type_.is_array) return;
  const std::optional<FilterType> other = pg([&] { return index::filter_type(test.key_type); });
  if (strategy_for(*column_, test.operation, test.collation, other) != BTEqualStrategyNumber)
    return;
  kind_ = Kind::keys;
  other_kind_ = other->kind;
  keys_ = &keys;
}

}  // namespace pgexact::node
