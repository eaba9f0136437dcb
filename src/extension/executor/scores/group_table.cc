#include "extension/executor/scores/group_table.h"

#include <numeric>

namespace pgexact::node {

GroupTable::GroupTable(PlanState& node, List* columns, const Grouping& grouping) {
  pg([&] {
    List* targets = as_targets(columns);
    TupleDesc shape = ExecTypeFromTL(targets);
    projection_ = ExecBuildProjectionInfo(targets, node.ps_ExprContext,
                                          ExecInitExtraTupleSlot(node.state, shape, &TTSOpsVirtual),
                                          &node, nullptr);
    memory_ = make_context(CurrentMemoryContext);
    // The hash table keeps pointers to these, so they must stay in place if this object is moved.
    auto* kept = new (palloc(sizeof(Grouping))) Grouping(grouping);
    auto* numbers = as<AttrNumber>(palloc(Grouping::most_columns * sizeof(AttrNumber)));
    std::iota(numbers, numbers + Grouping::most_columns, 1);
    table_ = compat::make_group_table(node, shape, numbers, kept->equalities.data(),
                                      kept->collations.data(), memory_);
  });
}

size_t GroupTable::number_of_row() {
  return pg([&] {
    bool is_new = false;
    TupleHashEntry entry = LookupTupleHashEntry(table_, ExecProject(projection_), &is_new, nullptr);
    size_t& number = compat::group_number(table_, entry, is_new);
    if (is_new) {
      number = count_++;
      last_group_bytes_ = 2 * (sizeof *entry + entry->firstTuple->t_len);
    }
    return number;
  });
}

void GroupTable::clear() {
  pg([&] {
    ResetTupleHashTable(table_);
    MemoryContextReset(memory_);
  });
  count_ = 0;
}

}  // namespace pgexact::node
