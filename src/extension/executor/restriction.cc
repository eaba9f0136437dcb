#include "extension/executor/restriction.h"

#include "extension/pg/expression_safety.h"

extern "C" {
#include <optimizer/clauses.h>
#include <utils/lsyscache.h>
}

namespace pgexact::node {

Restriction::Restriction(ScanState& node, const ScanPlan& plan, RowChecks& checks,
                         PlanState* bitmap, PlanState* keys)
    : node_(node), plan_(plan), checks_(checks), bitmap_(bitmap), join_keys_(keys) {
  const auto* scan = as<CustomScan>(node.ps.plan);
  const ScanExpressions expressions = ScanExpressions::in(scan->custom_exprs);
  for (Expr* column : items<Expr>(expressions.filter_columns)) {
    columns_.push_back(
        {column, *pg([&] { return index::filter_type(exprType(as<Node>(column))); })});
  }
  const ColumnTest::Context context{node.ps, columns_, keys_};
  for (Expr* condition : items<Expr>(scan->scan.plan.qual)) {
    add_lookup(conditions_.emplace_back(Condition{condition, {condition, context}}),
               Keys::of_subquery(condition, node.ps));
  }
  if (keys != nullptr) {
    const Oid type = TupleDescAttr(ExecGetResultType(keys), 0)->atttypid;
    auto joined = std::make_unique<Keys>(
        Keys::Comparison{expressions.join_key, plan.join.operation, plan.join.collation, type},
        keys);
    conditions_.push_back({nullptr, {*joined, context}});
    add_lookup(conditions_.back(), std::move(joined));
  }
  pg([&] {
    parameters_ = pull_paramids(as<Expr>(scan->scan.plan.qual));
    for (const SubPlanState* subquery : items<SubPlanState>(node.ps.subPlan)) {
      parameters_ = bms_add_members(parameters_, subquery->planstate->plan->extParam);
    }
    for (const PlanState* child : {bitmap, keys}) {
      if (child != nullptr) parameters_ = bms_add_members(parameters_, child->plan->extParam);
    }
  });
}

// A b-tree runs the operator on rows that the user may not see, so that must be leakproof.
void Restriction::add_lookup(Condition& condition, std::unique_ptr<Keys> keys) {
  if (keys == nullptr) return;
  const auto* column = as<Var>(without_relabel(keys->comparison().column));
  if (!condition.test.tests_a_column() && IsA(column, Var) &&
      pg([&] { return get_func_leakproof(get_opcode(keys->comparison().operation)); })) {
    for (const ScanPlan::Btree& btree : plan_.btrees) {
      if (btree.index == InvalidOid || btree.column != column->varattno) continue;
      condition.keys = keys.get();
      condition.btree = btree.index;
    }
  }
  keys_.push_back(std::move(keys));
}

void Restriction::note_changes(const Bitmapset* parameters) {
  // The join may keep the rows that its inner side gave before, or read them again and get others.
  const bool keys_are_unsure = std::exchange(has_searched_, false) && join_keys_ != nullptr &&
                               plan_.join.is_stable &&
                               !bms_overlap(parameters, join_keys_->plan->extParam);
  if (keys_are_unsure) {
    conditions_.pop_back();
    join_keys_ = nullptr;
  }
  const bool has_changed = bms_overlap(parameters, parameters_);
  if (has_changed) {
    for (const std::unique_ptr<Keys>& keys : keys_) keys->reset();
    checks_.forget_rows();
  }
  if (has_changed || keys_are_unsure || plan_.has_stable_conditions) forget_values();
}

void Restriction::forget_values() {
  for (Condition& condition : conditions_) {
    condition.steps = {};
    condition.is_listed = false;
  }
  has_run_bitmap_ = keeps_nothing_ = sieve_is_current_ = false;
  listed_.reset();
}

void Restriction::update(double allowance) {
  has_searched_ = true;
  for (size_t i = 0; i < conditions_.size() && !keeps_nothing_; ++i) {
    Condition& condition = conditions_[i];
    if (condition.steps.is_whole || condition.is_listed) continue;
    const Reach reach = condition.expression == nullptr ? Reach::start : checks_.reach(i);
    if (condition.keys != nullptr) {
      condition.is_listed =
          reach != Reach::none && condition.keys->look_up(condition.btree, allowance);
      if (condition.is_listed)
        take_rows(ListedRows::in_bitmap(condition.keys->rows(), block_rows()));
    } else if (condition.test.tests_a_column()) {
      const InContext briefly(node_.ps.ps_ExprContext->ecxt_per_tuple_memory);
      Steps steps = condition.test.steps(reach, allowance);
      if (steps.sieve != condition.steps.sieve) sieve_is_current_ = false;
      keeps_nothing_ = steps.keeps == Steps::Keeps::nothing;
      condition.was_used = condition.was_used || steps.keeps != Steps::Keeps::all;
      condition.steps = std::move(steps);
    }
  }
}

bool Restriction::may_tighten() const {
  return std::ranges::any_of(conditions_, [](const Condition& condition) {
    return !condition.steps.is_whole && !condition.is_listed &&
           (condition.keys != nullptr || condition.test.tests_a_column());
  });
}

void Restriction::list() {
  has_run_bitmap_ = true;
  const InContext lasting(node_.ps.state->es_query_cxt);
  take_rows(ListedRows::found_by(bitmap_, node_.ss_currentRelation, block_rows()));
  for (size_t i = 0; i < std::min(plan_.conditions.size(), conditions_.size()); ++i) {
    conditions_[i].is_listed = conditions_[i].is_listed || plan_.conditions.at(i).is_in_bitmap;
  }
}

void Restriction::take_rows(ListedRows found) {
  if (listed_) found.narrow_to(std::move(*listed_), block_rows());
  keeps_nothing_ = keeps_nothing_ || found.tids.empty();
  listed_ = std::move(found);
  sieve_is_current_ = false;
}

std::shared_ptr<const SieveMaker> Restriction::sieve() {
  if (std::exchange(sieve_is_current_, true)) return sieve_;
  SieveMaker all;
  for (const Condition& condition : conditions_) {
    const SieveMaker& own = condition.steps.sieve;
    // This leaves room for the listed rows.
    if (all.steps.size() + own.steps.size() < max_sieve_steps &&
        all.words.size() + own.words.size() <= 2 * max_set_words) {
      all.append(own);
    }
  }
  if (listed_ && !listed_->tids.empty()) {
    all.add(sieve_rows, columns_.size(), listed_->as_row_list().words());
  }
  if (all.steps.empty()) return sieve_ = nullptr;
  if (sieve_ == nullptr || *sieve_ != all)
    sieve_ = std::make_shared<const SieveMaker>(std::move(all));
  return sieve_;
}

List* Restriction::sifted_conditions(bool only_used) const {
  List* found = NIL;
  for (const Condition& condition : conditions_) {
    if (condition.expression != nullptr &&
        (only_used ? condition.was_used : condition.test.tests_a_column())) {
      found = lappend(found, condition.expression);
    }
  }
  return found;
}

}  // namespace pgexact::node
