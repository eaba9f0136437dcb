// Finds a row that passes the filters: in a sample, among those that the sieve keeps, or else by
// reading rows.
#include "extension/executor/ways/filtering_way.h"
#include "extension/index/search/search.h"

namespace pgexact::node {
namespace {

// Searches for an arbitrary vector, and stops at the first row that passes the filters, or when the
// policy would rather do without the index.
struct WitnessSearch final : index::SearchClient {
  WitnessSearch(SearchRows& search_rows, const WayChooser& way_chooser,
                const index::Passes& index_passes, Placement& place)
      : rows(search_rows), chooser(way_chooser), passes(index_passes), placement(place) {}

  index::QueryCursor first_batch(size_t expected) override {
    const Shape shape{passes.codec().spec().element(), passes.codec().spec().dims};
    const std::vector<float> any(shape.row_bytes() / sizeof(float),
                                 is_dense(shape.element) ? 1 : 0);
    index::QueryCursor cursor = passes.begin(Rows::of({any.data(), shape}));
    cursor.sieve = chooser.restriction.sieve();
    passes.advance({&cursor, 1}, expected, placement);
    return cursor;
  }
  bool fetch(ItemPointerData tid) override {
    if (rows.table.fetch(tid)) rows.checks.passes_filters(rows.table.row());
    return false;
  }
  TupleTableSlot* verify() override { return nullptr; }
  bool falls_back(bool /*pass_is_next*/) override {
    return rows.checks.has_passed_a_row() || !chooser.policy.is_worth_witness_search(counts);
  }

  SearchRows& rows;
  const WayChooser& chooser;
  const index::Passes& passes;
  Placement& placement;
  cost::SearchCounts counts;
};

}  // namespace

bool some_row_passes(SearchRows& rows, const WayChooser& chooser, const index::Passes& passes,
                     Placement& placement) {
  Restriction& restriction = chooser.restriction;
  if (!rows.checks.has_passed_a_row())
    chooser.sample(rows.checks.filter_count() == 0 ? 1 : cost::sample_group);
  if (rows.checks.has_passed_a_row()) return true;
  const std::optional<ListedRows>& listed = restriction.listed();
  if (!listed && restriction.sieve() != nullptr && passes.index().dims() > 0) {
    WitnessSearch client(rows, chooser, passes, placement);
    index::Search search(
        {client, passes, rows.table.fetcher(), rows.ranking, placement, client.counts});
    search.next();
    if (rows.checks.has_passed_a_row() || !search.has_fallen_back())
      return rows.checks.has_passed_a_row();
  }
  const std::unique_ptr<FilteringWay> way =
      listed ? from_listed_rows(rows, {}, *listed) : from_table(rows, {}, restriction);
  const bool is_found = way->next_passing();
  way->close();
  return is_found;
}

}  // namespace pgexact::node
