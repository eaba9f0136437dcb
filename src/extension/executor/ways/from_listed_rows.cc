// Reads the rows that other indexes or an earlier search have listed.
#include "extension/executor/ways/filtering_way.h"

namespace pgexact::node {
namespace {

class FromListedRows final : public FilteringWay {
 public:
  FromListedRows(SearchRows& rows, Sorting sorting, const ListedRows& listed)
      : FilteringWay(rows, sorting), tids_(listed.tids) {}

  bool next_passing() override {
    while (next_ < tids_.size()) {
      ItemPointerData tid = tids_[next_];
      const bool is_block = tid.ip_posid == 0;
      if (is_block) tid.ip_posid = ++position_;
      if (!is_block || position_ == MaxHeapTuplesPerPage) {
        ++next_;
        position_ = 0;
      }
      check_interrupts();
      if (is_block && !table().fetcher().if_in_table(tid)) continue;
      if (table().fetch(tid) && !is_skipped() && pg([&] { return passes(); })) return true;
    }
    return false;
  }

  void add_to(ScanCounts& counts) const override { ++counts.finished_by_other_index; }
  void close() override { next_ = position_ = 0; }

 private:
  std::span<const ItemPointerData> tids_;
  size_t next_ = 0;
  OffsetNumber position_ = 0;  // in a block that is listed whole
};

}  // namespace

std::unique_ptr<FilteringWay> from_listed_rows(SearchRows& rows, Sorting sorting,
                                               const ListedRows& listed) {
  return std::make_unique<FromListedRows>(rows, sorting, listed);
}

}  // namespace pgexact::node
