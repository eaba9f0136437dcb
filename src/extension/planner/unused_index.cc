#include "extension/planner/unused_index.h"

#include "extension/index/am/methods.h"
#include "extension/planner/index_reasons.h"

namespace pgexact::node {
namespace {

// The planner may plan a table several times, so a note names it by its alias.
struct Note {
  const char* table;
  const char* index;
  Expr* column;
  const char* line;
  bool is_usable;
};

// For the EXPLAIN whose portal has this memory, and which frees them. A note with no line stands
// for an index that is used.
List* notes = NIL;
MemoryContextCallback on_end{[](void* /*nothing*/) {
                               notes = NIL;
                               on_end.arg = nullptr;
                             },
                             nullptr, nullptr};

bool is_explaining() {
  return ActivePortal != nullptr && ActivePortal->commandTag == CMDTAG_EXPLAIN;
}

// One line serves all the partitions of an index.
void add_note(const PlannerInfo* root, const IndexOptInfo* index, const char* reason) {
  const RelOptInfo* rel = index->rel;
  const int table = IS_OTHER_REL(rel) ? bms_singleton_member(rel->top_parent_relids)
                                      : static_cast<int>(rel->relid);
  const List* parents =
      get_rel_relispartition(index->indexoid) ? get_partition_ancestors(index->indexoid) : NIL;
  MemoryContext previous = MemoryContextSwitchTo(ActivePortal->portalContext);
  if (on_end.arg == nullptr)
    MemoryContextRegisterResetCallback(as<MemoryContextData>(on_end.arg = CurrentMemoryContext),
                                       &on_end);
  if (on_end.arg == CurrentMemoryContext) {
    const char* name =
        quote_identifier(get_rel_name(parents != NIL ? llast_oid(parents) : index->indexoid));
    notes = lappend(notes,
                    new (palloc(sizeof(Note)))
                        Note{pstrdup(root->simple_rte_array[table]->eref->aliasname), name,
                             as<Expr>(copyObjectImpl(vector_column_of(index))),
                             reason != nullptr ? psprintf("%s, because %s", name, reason) : nullptr,
                             reason == costs_more});
  }
  MemoryContextSwitchTo(previous);
}

void print_notes(ExplainState* out) {
  const std::span<Note* const> all = items<Note>(std::exchange(notes, NIL));
  for (const bool is_usable : {false, true}) {
    List* lines = NIL;
    for (const Note* note : all) {
      const auto settles_it = [&](const Note* other) {
        return other->line == nullptr && strcmp(other->table, note->table) == 0 &&
               (strcmp(other->index, note->index) == 0 || equal(other->column, note->column));
      };
      const auto repeats_it = [&](const char* line) { return strcmp(line, note->line) == 0; };
      if (note->is_usable == is_usable && std::ranges::none_of(all, settles_it) &&
          std::ranges::none_of(items<char>(lines), repeats_it))
        lines = lappend(lines, as<char>(note->line));
    }
    const char* verdict = is_usable ? "Not Used" : "Not Usable";
    if (out->format != EXPLAIN_FORMAT_TEXT && lines != NIL) {
      ExplainPropertyList(psprintf("Exact Indexes %s", verdict), lines, out);
      continue;
    }
    for (const char* line : items<char>(lines))
      ExplainPropertyText(psprintf("Exact Index %s", verdict), line, out);
  }
}

bool is_real_exact_index(const IndexOptInfo* index) {
  return index::is_exact_index(*index) && !index->hypothetical;
}

// Of a subquery or a WITH query; otherwise null.
const PlannerInfo* inner_query_of(const PlannerInfo* root, const RelOptInfo* rel) {
  const RangeTblEntry* table = root->simple_rte_array[rel->relid];
  if (table->rtekind != RTE_CTE || table->self_reference) return rel->subroot;
  for (Index up = table->ctelevelsup; up > 0; --up) root = root->parent_root;
  for (int i = 0; i < list_length(root->cte_plan_ids); ++i) {
    if (strcmp(as<CommonTableExpr>(list_nth(root->parse->cteList, i))->ctename, table->ctename) ==
        0)
      return as<PlannerInfo>(
          list_nth(root->glob->subroots, list_nth_int(root->cte_plan_ids, i) - 1));
  }
  return nullptr;
}

void note_indexes_of(const PlannerInfo* root, const Expr* output);

// Follows an inner query's output, counted from 0, down to the tables that it comes from.
void note_indexes_of(const PlannerInfo* inner, int place) {
  if (inner == nullptr || place >= list_length(inner->processed_tlist)) return;
  if (inner->parse->setOperations == nullptr)
    return note_indexes_of(inner, as<TargetEntry>(list_nth(inner->processed_tlist, place))->expr);
  for (const RelOptInfo* part :
       std::span(inner->simple_rel_array, static_cast<size_t>(inner->simple_rel_array_size)))
    note_indexes_of(part != nullptr ? part->subroot : nullptr, place);
}

void note_indexes_of(const PlannerInfo* root, const Expr* output) {
  const auto* column = as<Var>(output);
  if (column == nullptr || !IsA(column, Var) || column->varattno <= 0 || column->varno <= 0 ||
      column->varno >= root->simple_rel_array_size ||
      root->simple_rel_array[column->varno] == nullptr)
    return;
  const RelOptInfo* rel = root->simple_rel_array[column->varno];
  const int place = column->varattno - 1;
  for (const AppendRelInfo* link : items<AppendRelInfo>(root->append_rel_list)) {
    if (link->parent_relid == rel->relid)
      note_indexes_of(root, as<Expr>(list_nth(link->translated_vars, place)));
  }
  note_indexes_of(inner_query_of(root, rel), place);
  for (const IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (is_real_exact_index(index) && equal(vector_column_of(index), column))
      add_note(root, index, "its table is in a subquery that is planned apart from the distance");
  }
}

}  // namespace

void install_explain_hook() { compat::print_after_plans<print_notes>(); }

void note_unused_indexes(PlannerInfo* root, RelOptInfo* rel) {
  if (!is_explaining()) return;
  const PlannerInfo* inner = inner_query_of(root, rel);
  for (const TargetEntry* output :
       items<TargetEntry>(inner != nullptr ? inner->processed_tlist : NIL)) {
    if (has_distance_of(root, rel, output->resno)) note_indexes_of(inner, output->resno - 1);
  }
  for (IndexOptInfo* index : items<IndexOptInfo>(rel->indexlist)) {
    if (const char* reason = is_real_exact_index(index) ? reason_unused(root, index) : nullptr)
      add_note(root, index, reason);
  }
}

void note_used_index(const PlannerInfo* root, const IndexOptInfo* index) {
  if (is_explaining()) add_note(root, index, nullptr);
}

}  // namespace pgexact::node
