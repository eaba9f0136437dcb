#include "extension/planner/threshold_share.h"

#include <list>

#include "extension/index/search/bounded_rows.h"
#include "extension/index/storage/damage.h"
#include "extension/planner/wanted_order.h"

namespace pgexact::node {
namespace {

const Const* constant_or_null(const Expr* expression) {
  return IsA(expression, Const) ? as<Const>(expression) : nullptr;
}

// By the bounds of up to so many random rows. Empty unless the score's other values are constants.
std::optional<double> sampled_share(Relation relation, Expr* column, const Score& score,
                                    size_t samples) {
  std::array<Interval, Score::most_inputs> values;
  for (size_t i = 0; i < score.input_count; ++i) {
    const Const* input = constant_or_null(score.inputs()[i].expression);
    if (input == nullptr) return {};
    values.at(i) = pg([&] {
      return interval_of({input->constvalue, input->constisnull}, input->consttype);
    });
  }
  const index::IndexReader reader(relation);
  index::Passes passes(reader);
  std::list<index::QueryCursor> cursors;
  std::list<index::SlotBounds> bounds;
  for (const DistanceCall& call : score.calls()) {
    const size_t own = pg([&] { return call.argument_for(column); }).value_or(0);
    const Const* given = constant_or_null(call.arguments.at(1 - own));
    if (given == nullptr) return {};
    const std::optional<index::SearchQuery> query =
        passes.read({given->constvalue, given->constisnull},
                    query_format(relation, call.arguments.at(own)), bounds.empty());
    if (!query || passes.codec().spec().spans_slots()) return {};
    bounds.emplace_back(passes, cursors.emplace_back(passes.begin(query->vectors)));
  }
  double used = 0;
  double kept = 0;
  std::array<Interval, Score::most_calls> distances;
  for (size_t n = 0; n < samples && kept < cost::enough_passing_samples; ++n) {
    const size_t slot = reader.drawn_slot(n);
    std::ranges::transform(bounds, distances.begin(),
                           [&](index::SlotBounds& one) { return one.distance_of(slot); });
    if (!reader.tid_at(slot) || distances[0].may_be_nan) continue;
    ++used;
    kept += score.at(distances, values).may_hold() ? 1 : 0;
  }
  return used > 0 ? std::optional(kept / used) : std::nullopt;
}

}  // namespace

void estimate_threshold(PlannerInfo* root, const IndexOptInfo* index, RestrictInfo* threshold) {
  RelOptInfo* rel = index->rel;
  const std::optional<Score> score = as_score(threshold->clause);
  std::optional<double> share;
  // The estimate would tell of rows that a policy hides.
  if (score && root->simple_rte_array[rel->relid]->securityQuals == NIL) {
    const size_t samples = cost::SearchPolicy::threshold_samples(rel->tuples, wanted_rows(root));
    Expr* column = vector_column_of(index);
    Relation relation = index_open(index->indexoid, NoLock);
    share = index::index_entry(relation,
                               [&] { return sampled_share(relation, column, *score, samples); });
    index_close(relation, NoLock);
  }
  threshold->norm_selec = share.value_or(cost::threshold_selectivity);
  const double before = rel->rows;
  set_baserel_size_estimates(root, rel);
  for (const List* paths : {rel->pathlist, rel->partial_pathlist}) {
    for (Path* path : items<Path>(paths))
      path->rows = clamp_row_est(path->rows * rel->rows / before);
  }
}

}  // namespace pgexact::node
