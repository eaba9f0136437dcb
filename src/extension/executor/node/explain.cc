// A scan node's lines in EXPLAIN.
#include <numeric>

#include "extension/executor/conditions/missing_columns.h"
#include "extension/executor/node/scan_parts.h"

namespace pgexact::node {

void ScanParts::explain(List* ancestors, ExplainState* out) const {
  List* context = set_deparse_context_plan(out->deparse_cxt, node.ss.ps.plan, ancestors);
  const auto text_of = [&](void* expression) {
    return deparse_expression(as<Node>(expression), context, out->verbose, false);
  };
  ExplainPropertyText("Index", get_rel_name(plan.index), out);
  if (plan.other.index != InvalidOid)
    ExplainPropertyText("Second Index", get_rel_name(plan.other.index), out);
  List* keys = NIL;
  for (size_t i = 0; i < plan.key_count; ++i) {
    const SortKey& key = plan.keys[i];
    const char* nulls = key.nulls_first ? " NULLS FIRST" : " NULLS LAST";
    keys = lappend(keys, psprintf("%s%s%s", text_of(items<Node>(expressions.keys)[i]),
                                  key.descending ? " DESC" : "",
                                  key.nulls_first != key.descending ? nulls : ""));
  }
  if (keys != NIL) ExplainPropertyList("Order By", keys, out);
  if (groups) {
    ExplainPropertyText("Best Rows By", text_of(expressions.score), out);
    ExplainPropertyText("Group Key", text_of(expressions.groups), out);
  }
  if (List* thresholds = scores.thresholds()) {
    ExplainPropertyText("Threshold", text_of(make_ands_explicit(thresholds)), out);
  }
  if (List* sifted = restriction.sifted_conditions(out->analyze)) {
    ExplainPropertyText("Filter in Pass", text_of(make_ands_explicit(sifted)), out);
  }
  List* advice = NIL;
  for (Expr* filter : items<Expr>(restriction.unsifted_filters())) {
    List* columns = entry([&] { return missing_columns(filter, node.ss.ps); });
    advice = lappend(
        advice, columns != NIL
                    ? psprintf("%s needs a filter column on %s", text_of(filter), text_of(columns))
                    : psprintf("%s suits no filter column", text_of(filter)));
  }
  if (advice != NIL) ExplainPropertyList("Filter Outside Pass", advice, out);
  if (plan.has_join_keys()) ExplainPropertyText("Join Key", text_of(expressions.join_key), out);
  if (recall < 1) ExplainPropertyText("Recall Target", psprintf("%g", recall), out);
}

void ScanCounts::explain(bool has_recall_target, ExplainState* out) const {
  List* places = NIL;
  for (size_t i = 0; i < searches.size(); ++i) {
    if (searches[i] == 0) continue;
    const char* place = is_offloaded(static_cast<Reason>(i)) ? "worker" : "backend";
    places =
        lappend(places, psprintf(UINT64_FORMAT " in %s (%s)", searches[i], place, reason_names[i]));
  }
  if (places == NIL && out->format == EXPLAIN_FORMAT_TEXT) return;
  ExplainPropertyList("Searches", places, out);
  const auto count = [&](const char* label, uint64_t value, bool always) {
    if (always || value > 0 || out->format != EXPLAIN_FORMAT_TEXT) {
      ExplainPropertyUInteger(label, nullptr, value, out);
    }
  };
  count("Passes", passes, true);
  count("Parallel Workers in Passes", pass_workers, false);
  count("Recent Slots Read in Backend", recent_slots, false);
  if (listed) count("Rows Listed by Other Indexes", *listed, true);
  if (kept) count("Rows Kept in Pass", *kept, true);
  count("Short Codes Read", short_codes.screened, false);
  if (short_codes.screened > 0) {
    ExplainPropertyFloat("Short Codes Survived", "%", 100 * short_codes.share(), 2, out);
  }
  if (const double all = std::accumulate(searches.begin(), searches.end(), 0.0);
      has_recall_target && all > 0) {
    ExplainPropertyFloat("Rows Visited", "%", 100 * (1 - unvisited / all), 1, out);
  }
  count("Rows Surveyed", surveyed, false);
  count("Candidates", candidates, true);
  count("Rows Skipped as Too Near", skipped, false);
  count("Rows Verified", verified, true);
  count("Finished by Other Index", finished_by_other_index, false);
  count("Finished Sequentially", finished_sequentially, false);
  count("Finished in Parallel", finished_in_parallel, false);
  if (out->timing) ExplainPropertyFloat("Worker Wait", "ms", worker_seconds * 1000, 3, out);
}

}  // namespace pgexact::node
