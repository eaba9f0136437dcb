#include "extension/executor/witness.h"

#include "extension/executor/filtered_rows.h"
#include "extension/index/search/candidates.h"

namespace pgexact::node {
namespace {

// Searches for any vector at all. Empty if that does not tell, in less time than a table scan
// takes.
std::optional<bool> some_kept_row_passes(ScanContext& scan, const Ways& ways,
                                         Placement& placement) {
  const index::IndexReader& index = scan.open->reader;
  TupleTableSlot* row = scan.node.ss.ss_ScanTupleSlot;
  double left = ways.fallback(0).seconds / 2;
  const auto passes = [&](ItemPointerData tid) {
    left -= ways.candidate_time();
    return scan.rows->fetch(tid, scan.snapshot(), row) && scan.checks.passes_filters(row);
  };
  const Shape shape{index.codec(1).element(), index.dims()};
  const std::vector<float> any(shape.row_bytes() / sizeof(float), is_dense(shape.element) ? 1 : 0);
  index::QueryCursor cursor = scan.open->passes.begin(Rows::of({any.data(), shape}));
  cursor.sieve = scan.restriction.sieve();
  scan.open->passes.advance({&cursor, 1}, 1, placement);
  for (index::Candidates coded(scan.open->passes, std::move(cursor), *scan.rows, placement);
       coded.distances();) {
    if (coded.batch_is_spent()) left -= ways.pass_time();
    if (left < 0) return {};
    check_interrupts();
    const std::optional<ItemPointerData> tid = coded.next(1);
    if (tid && coded.confirm() && passes(*tid)) return true;
  }
  for (const index::Uncoded reason : {index::Uncoded::null, index::Uncoded::zero_vector}) {
    for (index::UncodedRows listed(index, reason); const auto tid = listed.next();) {
      if (left < 0) return {};
      if (passes(*tid)) return true;
    }
  }
  return false;
}

}  // namespace

bool some_row_passes(ScanContext& scan, Ways& ways, Placement& placement) {
  if (!scan.checks.has_passed_a_row() && scan.checks.draws() < 8)
    ways.draw(scan.checks.filter_count() == 0 ? 1 : 8);
  if (scan.checks.has_passed_a_row()) return true;
  const bool is_listed = scan.restriction.listed().has_value();
  if (!is_listed && scan.restriction.sieve() != nullptr && scan.open->reader.dims() > 0) {
    if (const std::optional<bool> found = some_kept_row_passes(scan, ways, placement))
      return *found;
  }
  // A scan alone would reach such rows late if they are stored together, so more are drawn too.
  FilteredRows rows(scan, is_listed ? FilteredRows::Source::listed : FilteredRows::Source::table);
  rows.begin({});
  while (!scan.checks.has_passed_a_row() &&
         rows.advance(std::max<size_t>(64, scan.checks.draws())).has_value()) {
    if (!is_listed) ways.draw(8);
  }
  rows.close();
  return scan.checks.has_passed_a_row();
}

}  // namespace pgexact::node
