#include "extension/executor/conditions/restriction.h"

namespace pgexact::node {

Restriction::Restriction(ScanState& node, const ScanPlan& plan, RowChecks& checks,
                         PlanState* bitmap, PlanState* keys)
    : node_(node), plan_(plan), checks_(checks), bitmap_(bitmap), join_keys_(keys) {
  const auto* scan = as<CustomScan>(node.ps.plan);
  const ScanExpressions expressions = ScanExpressions::in(scan->custom_exprs);
  columns_ = filter_columns(expressions.filter_columns, plan.format);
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
    if (plan.join.is_per_row)
      checks.set_key_filter(key_filter_.emplace(expressions.join_key, node.ps));
    conditions_.push_back(
        {nullptr, {*joined, {node.ps, key_filter_ ? key_filter_->columns() : columns_, keys_}}});
    add_lookup(conditions_.back(), std::move(joined));
  }
  pg([&] {
    for (size_t i = 0; const Condition& condition : conditions_) {
      if (i++ < checks.filter_count() || condition.keys != nullptr ||
          condition.test.tests_a_column())
        parameters_ = bms_add_members(parameters_, pull_paramids(condition.expression));
    }
    // A subquery may call a stable function too.
    if (checks.has_stable_filters() && !contain_subplans(as<Node>(scan->scan.plan.qual)))
      most_remembered_ = std::min(plan.policy.most_listed_rows(), ListedRows::most());
    for (const SubPlanState* subquery : items<SubPlanState>(node.ps.subPlan)) {
      parameters_ = bms_add_members(parameters_, subquery->planstate->plan->extParam);
    }
    for (const PlanState* child : {bitmap, keys}) {
      if (child != nullptr) parameters_ = bms_add_members(parameters_, child->plan->extParam);
    }
  });
  filters_.can_sample = checks.has_stable_filters();
  filters_.can_list = bitmap != nullptr;
  forget_samples();
}

// A b-tree runs the operator on rows that the user may not see, so that must be leakproof.
void Restriction::add_lookup(Condition& condition, std::unique_ptr<Keys> keys) {
  if (keys == nullptr) return;
  const Keys::Comparison& test = keys->comparison();
  condition.btree = plan_.btree_on(test.column);
  if (!condition.test.tests_a_column() && condition.btree != InvalidOid &&
      pg([&] { return get_func_leakproof(get_opcode(test.operation)); })) {
    condition.keys = keys.get();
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
    forget_samples();
  }
  std::optional<ListedRows> passing = std::exchange(remembered_, {});
  if (!has_changed && !keys_are_unsure && !plan_.has_stable_conditions) {
    if (!passing) return;
    take_rows(std::move(*passing));
    for (size_t i = 0; i < checks_.filter_count(); ++i) conditions_[i].is_listed = true;
    filters_.can_list = false;
    return;
  }
  for (Condition& condition : conditions_) {
    condition.steps = {};
    condition.is_listed = false;
  }
  if (key_filter_) key_filter_->set({});
  keeps_nothing_ = sieve_is_current_ = false;
  listed_.reset();
  filters_.listed_before = filters_.listed;
  filters_.can_list = bitmap_ != nullptr;
}

void Restriction::forget_samples() {
  checks_.forget_rows();
  filters_.samples = 0;
  filters_.each.assign(plan_.filters.begin(), plan_.filters.end());
  filters_.each.resize(checks_.filter_count());
  if (key_filter_) filters_.each.emplace_back();
}

void Restriction::begin_search() {
  has_searched_ = true;
  filters_.allowance = 0;
  update_filters();
}

void Restriction::update_filters() {
  for (size_t i = 0; i < checks_.filter_count(); ++i) {
    filters_.each[i].is_sifted = conditions_[i].steps.is_whole;
    filters_.each[i].is_listed = conditions_[i].is_listed;
  }
  filters_.listed = listed_ ? std::optional(listed_->count) : std::nullopt;
  filters_.can_tighten = std::ranges::any_of(conditions_, [](const Condition& one) {
    return !one.is_settled() && (one.keys != nullptr || one.test.tests_a_column());
  });
}

void Restriction::tally(TupleTableSlot* row) {
  const size_t passed = pg([&] { return checks_.filters_passed(row); });
  for (size_t i = 0; i < std::min(passed + 1, filters_.each.size()); ++i) {
    ++filters_.each[i].tried;
    filters_.each[i].passed += i < passed ? 1 : 0;
  }
}

// A row that has reached a condition may have made its other side known.
void Restriction::end_sample(size_t count) {
  filters_.samples += count;
  if (filters_.can_tighten) tighten(filters_.allowance);
}

void Restriction::tighten(double allowance) {
  filters_.allowance = allowance;
  for (size_t i = 0; i < conditions_.size() && !keeps_nothing_; ++i) {
    Condition& condition = conditions_[i];
    if (condition.is_settled()) continue;
    const Reach reach = condition.expression == nullptr ? Reach::start : checks_.reach(i);
    if (condition.keys != nullptr) {
      condition.is_listed =
          reach != Reach::none && condition.keys->look_up(condition.btree, allowance);
      if (condition.is_listed)
        take_rows(ListedRows::in_bitmap(condition.keys->rows(), block_rows()));
    } else if (condition.test.tests_a_column()) {
      const InContext briefly(node_.ps.ps_ExprContext->ecxt_per_tuple_memory);
      Steps steps = condition.test.steps(reach, allowance);
      if (is_per_row(condition) && steps.is_whole) {
        key_filter_->set(std::exchange(steps, {steps.keeps, true}));
        filters_.each.back() = {};
      }
      if (steps.sieve != condition.steps.sieve) sieve_is_current_ = false;
      keeps_nothing_ = steps.keeps == Steps::Keeps::nothing;
      condition.was_used = condition.was_used || steps.keeps != Steps::Keeps::all;
      condition.steps = std::move(steps);
    }
  }
  update_filters();
}

void Restriction::list() {
  filters_.can_list = false;
  const InContext lasting(node_.ps.state->es_query_cxt);
  take_rows(ListedRows::found_by(bitmap_, node_.ss_currentRelation, block_rows()));
  for (size_t i = 0; i < std::min(plan_.filters.size(), conditions_.size()); ++i)
    conditions_[i].is_listed = conditions_[i].is_listed || plan_.filters.at(i).is_in_bitmap;
  update_filters();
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
    all.add(sieve_rows, columns_.empty() ? 0 : columns_.back().values.end(),
            listed_->as_row_list().words());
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

List* Restriction::unsifted_filters() const {
  List* found = NIL;
  for (const Condition& condition : conditions_) {
    if (!condition.test.tests_a_column() && contain_var_clause(as<Node>(condition.expression)) &&
        !contains_distance(condition.expression))
      found = lappend(found, condition.expression);
  }
  return found;
}

}  // namespace pgexact::node
