// Takes the rows of the parallel plan without the index. That finds the queued rows again.
#include "extension/executor/ways/way.h"

namespace pgexact::node {
namespace {

class InParallel final : public Way {
 public:
  InParallel(SearchRows& rows, Sorting sorting, ParallelPlan& plan) : rows_(rows), plan_(plan) {
    begin(sorting.is_needed && sorting.bound > 0 ? sorting.bound + rows.done.size() : SIZE_MAX);
  }

  std::optional<Hit> next() override {
    const std::optional<Hit> hit = next_new_row();
    return most_rows_ < SIZE_MAX ? rows_.mark_done(hit) : hit;
  }

  void add_to(ScanCounts& counts) const override { ++counts.finished_in_parallel; }

 private:
  std::optional<Hit> next_new_row() {
    while (true) {
      if (taken_++ == most_rows_) begin(SIZE_MAX);
      const std::optional<Hit> hit = next_from_plan();
      if (hit && std::ranges::binary_search(skipped_, number_of(hit->tid), {}, number_of)) continue;
      if (!hit || plan_.gives_distance) return hit;
      rows_.table.fetch_again(hit->tid);
      if (!rows_.checks.passes_filters(rows_.table.row())) continue;
      if (TupleTableSlot* ranked = rows_.verify()) return index::hit_of(ranked);
    }
  }

  // Starts from the first row, for so many at most. Workers stop at the bound of a plan's first
  // run, even after a rescan, so a higher bound takes a new state of the plan.
  void begin(size_t most_rows) {
    most_rows_ = most_rows;
    std::ranges::sort(skipped_ = rows_.done, {}, number_of);
    CustomScanState& node = plan_.node;
    const InContext lasting(node.ss.ps.state->es_query_cxt);
    pg([&] {
      if (most_rows <= plan_.most_rows) return ExecReScan(plan_.state);
      if (plan_.state != nullptr) {
        node.custom_ps = list_delete_ptr(node.custom_ps, plan_.state);
        ExecShutdownNode(plan_.state);
        ExecEndNode(plan_.state);
      }
      plan_.state = ExecInitNode(plan_.plan, node.ss.ps.state, plan_.flags);
      node.custom_ps = lappend(node.custom_ps, plan_.state);
      ExecSetTupleBound(most_rows < SIZE_MAX ? static_cast<int64>(most_rows) : -1, plan_.state);
      plan_.most_rows = most_rows;
    });
  }

  std::optional<Hit> next_from_plan() const {
    const InContext lasting(plan_.state->state->es_query_cxt);
    return pg([&]() -> std::optional<Hit> {
      TupleTableSlot* row = ExecProcNode(plan_.state);
      if (TupIsNull(row)) return {};
      slot_getsomeattrs(row, 2);
      return Hit{*as<ItemPointerData>(DatumGetPointer(row->tts_values[0])),
                 {row->tts_values[1], row->tts_isnull[1]}};
    });
  }

  SearchRows& rows_;
  ParallelPlan& plan_;
  std::vector<ItemPointerData> skipped_;  // sorted
  size_t most_rows_ = 0;
  size_t taken_ = 0;
};

}  // namespace

std::unique_ptr<Way> in_parallel(SearchRows& rows, Sorting sorting, ParallelPlan& plan) {
  return std::make_unique<InParallel>(rows, sorting, plan);
}

}  // namespace pgexact::node
