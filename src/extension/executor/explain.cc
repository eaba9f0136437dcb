#include "extension/executor/explain.h"

extern "C" {
#include <nodes/makefuncs.h>
#include <utils/lsyscache.h>
#include <utils/ruleutils.h>
}

namespace pgexact::node {

void explain_plan(const ScanContext& scan, List* ancestors, ExplainState* out) {
  auto* plan = as<CustomScan>(scan.node.ss.ps.plan);
  List* context = set_deparse_context_plan(out->deparse_cxt, &plan->scan.plan, ancestors);
  const auto text_of = [&](void* expression) {
    return deparse_expression(as<Node>(expression), context, out->verbose, false);
  };
  ExplainPropertyText("Index", get_rel_name(scan.plan.index), out);
  if (scan.plan.other.index != InvalidOid)
    ExplainPropertyText("Second Index", get_rel_name(scan.plan.other.index), out);
  List* keys = NIL;
  for (size_t i = 0; i < scan.plan.key_count; ++i) {
    const SortKey& key = scan.plan.keys[i];
    const char* nulls = key.nulls_first ? " NULLS FIRST" : " NULLS LAST";
    keys = lappend(keys, psprintf("%s%s%s", text_of(items<Node>(scan.expressions.keys)[i]),
                                  key.descending ? " DESC" : "",
                                  key.nulls_first != key.descending ? nulls : ""));
  }
  if (keys != NIL) ExplainPropertyList("Order By", keys, out);
  if (scan.groups) {
    ExplainPropertyText("Best Rows By", text_of(scan.expressions.score), out);
    ExplainPropertyText("Group Key", text_of(scan.expressions.groups), out);
  }
  if (List* thresholds = scan.thresholds.conditions()) {
    ExplainPropertyText("Threshold", text_of(make_ands_explicit(thresholds)), out);
  }
  if (List* sifted = scan.restriction.sifted_conditions(out->analyze)) {
    ExplainPropertyText("Filter in Pass", text_of(make_ands_explicit(sifted)), out);
  }
  if (scan.plan.has_join_keys())
    ExplainPropertyText("Join Key", text_of(scan.expressions.join_key), out);
}

void explain_counts(const ScanCounts& counts, ExplainState* out) {
  List* places = NIL;
  for (size_t i = 0; i < counts.searches.size(); ++i) {
    if (counts.searches[i] == 0) continue;
    const char* place = is_offloaded(static_cast<Reason>(i)) ? "worker" : "backend";
    places = lappend(
        places, psprintf(UINT64_FORMAT " in %s (%s)", counts.searches[i], place, reason_names[i]));
  }
  if (places == NIL && out->format == EXPLAIN_FORMAT_TEXT) return;
  ExplainPropertyList("Searches", places, out);
  const auto count = [&](const char* label, uint64_t value, bool always) {
    if (always || value > 0 || out->format != EXPLAIN_FORMAT_TEXT) {
      ExplainPropertyUInteger(label, nullptr, value, out);
    }
  };
  count("Passes", counts.passes, true);
  count("Parallel Workers in Passes", counts.pass_workers, false);
  count("Recent Slots Read in Backend", counts.recent_slots, false);
  if (counts.listed) count("Rows Listed by Other Indexes", *counts.listed, true);
  if (counts.kept) count("Rows Kept in Pass", *counts.kept, true);
  count("Short Codes Read", counts.short_codes.screened, false);
  if (counts.short_codes.screened > 0) {
    ExplainPropertyFloat("Short Codes Survived", "%", 100 * counts.short_codes.share(), 2, out);
  }
  count("Rows Surveyed", counts.surveyed, false);
  count("Candidates", counts.candidates, true);
  count("Rows Skipped as Too Near", counts.skipped, false);
  count("Rows Verified", counts.verified, true);
  count("Finished by Other Index", counts.finished_by_other_index, false);
  count("Finished Sequentially", counts.finished_sequentially, false);
  count("Finished in Parallel", counts.finished_in_parallel, false);
  if (out->timing) ExplainPropertyFloat("Worker Wait", "ms", counts.worker_seconds * 1000, 3, out);
}

}  // namespace pgexact::node
