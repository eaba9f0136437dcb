#include "extension/planner/unused_index.h"

#include "extension/index/am/methods.h"
#include "extension/planner/scan_plan.h"

namespace pgexact::node {
namespace {

// For the EXPLAIN whose portal has this memory, and which frees them.
List* notes = NIL;
MemoryContextCallback on_end{[](void* /*nothing*/) {
                               notes = NIL;
                               on_end.arg = nullptr;
                             },
                             nullptr, nullptr};

void add_note(const char* index, const char* reason) {
  MemoryContext previous = MemoryContextSwitchTo(ActivePortal->portalContext);
  if (on_end.arg == nullptr)
    MemoryContextRegisterResetCallback(as<MemoryContextData>(on_end.arg = CurrentMemoryContext),
                                       &on_end);
  if (on_end.arg == CurrentMemoryContext)
    notes = list_append_unique(notes, makeString(psprintf("%s, because %s", index, reason)));
  MemoryContextSwitchTo(previous);
}

void print_notes(ExplainState* out) {
  List* lines = NIL;
  for (Node* note : items<Node>(std::exchange(notes, NIL))) lines = lappend(lines, strVal(note));
  if (out->format != EXPLAIN_FORMAT_TEXT && lines != NIL)
    return ExplainPropertyList("Exact Indexes Not Usable", lines, out);
  for (const char* line : items<char>(lines))
    ExplainPropertyText("Exact Index Not Usable", line, out);
}

const char* name_of(Metric metric) {
  switch (metric) {
    case Metric::l2:
      return "L2 distance";
    case Metric::cosine:
      return "cosine distance";
    case Metric::inner_product:
      return "inner product";
    case Metric::l1:
      return "L1 distance";
    case Metric::maxsim:
      return "maxsim";
    case Metric::hamming:
      return "Hamming distance";
    case Metric::jaccard:
      return "Jaccard distance";
    case Metric::subset:
      break;
  }
  return "";
}

Bitmapset* columns_in(Expr* expression, const RelOptInfo* rel) {
  Bitmapset* columns = nullptr;
  pull_varattnos(as<Node>(expression), rel->relid, &columns);
  return columns;
}

struct SortKeyUse {
  Expr* key;
  bool is_first;
  bool descending;
};

// Null if this is not the cause.
const char* reason_for(PlannerInfo* root, IndexOptInfo* index, const SortKeyUse& use,
                       const DistanceCall& call) {
  Expr* indexed = vector_column_of(index);
  const auto reads_column = [&](Expr* argument) {
    return bms_overlap(columns_in(argument, index->rel), columns_in(indexed, index->rel));
  };
  const bool column_first = reads_column(call.arguments[0]);
  Expr* column = call.arguments[column_first ? 0 : 1];
  Expr* query = call.arguments[column_first ? 1 : 0];
  if (!reads_column(column)) return nullptr;
  const Metric metric = index::outline_of(*index).metric;
  if (call.metric != metric)
    return psprintf("it is for %s and the order is by %s", name_of(metric), name_of(call.metric));
  if (column_first && !call.is_symmetric()) return "the column is maxsim's query, not its document";
  if (!is_same_vector(column, indexed))
    return "the order casts or changes the column in another way than the index does";
  if (contain_volatile_functions(as<Node>(query)))
    return "the query vector is volatile; compute it in a subquery";
  if (columns_in(query, index->rel) != nullptr) return "the query vector depends on the same row";
  if (!is_repeatable(use.key)) return "the sort key is volatile, or runs a subquery for each row";
  if (index->indpred != NIL && !index->predOK)
    return "the conditions do not imply its WHERE clause";
  if (!use.is_first) return "the distance is not in the first sort key";
  const std::optional<Score> score = as_score(use.key);
  if (!score) return "the sort key applies a function to the distance that has no known bounds";
  const auto own =
      std::ranges::find(score->calls(), call.call, &DistanceCall::call) - score->calls().begin();
  if (std::cmp_less(own, score->call_count)) {
    if (!score->prefers_near(static_cast<size_t>(own), use.descending))
      return "the order puts the farthest rows first";
    if (score->calls()[static_cast<size_t>(own)].is_guarded && !is_plain_code(query))
      return "some rows may skip the distance, and its query vector calls a function of yours";
  }
  const bool is_blend = metric == Metric::maxsim && needs_row(root, index->rel, *score);
  return is_blend ? "it serves maxsim alone, and not a blend with other columns" : nullptr;
}

const char* reason_for(PlannerInfo* root, IndexOptInfo* index) {
  for (SortGroupClause* clause : items<SortGroupClause>(root->parse->sortClause)) {
    Node* key = get_sortgroupclause_expr(clause, root->processed_tlist);
    if (IS_OTHER_REL(index->rel)) key = compat::for_child(root, key, index->rel);
    SortKeyUse use{as<Expr>(key), clause == linitial(root->parse->sortClause), false};
    get_equality_op_for_ordering_op(clause->sortop, &use.descending);
    const char* reason = nullptr;
    const auto explains = [&](Node* node) {
      const std::optional<DistanceCall> call = as_distance_call(as<Expr>(node));
      return call && (reason = reason_for(root, index, use, *call)) != nullptr;
    };
    if (!contain_agg_clause(key) && !contain_window_function(key) && any_node(key, explains))
      return reason;
  }
  return nullptr;
}

}  // namespace

void install_explain_hook() { compat::print_after_plans<print_notes>(); }

void note_unused_indexes(PlannerInfo* root, RelOptInfo* rel) {
  if (ActivePortal == nullptr || ActivePortal->commandTag != CMDTAG_EXPLAIN) return;
  for (IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (!index::is_exact_index(*index) || index->hypothetical) continue;
    // One line serves all the partitions of an index.
    const List* parents =
        get_rel_relispartition(index->indexoid) ? get_partition_ancestors(index->indexoid) : NIL;
    if (const char* reason = reason_for(root, index))
      add_note(
          quote_identifier(get_rel_name(parents != NIL ? llast_oid(parents) : index->indexoid)),
          reason);
  }
}

}  // namespace pgexact::node
