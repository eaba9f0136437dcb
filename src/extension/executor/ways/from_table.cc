// Reads every row by a sequential scan.
#include "extension/executor/ways/filtering_way.h"

namespace pgexact::node {
namespace {

// A heap page's rows mostly lie back to back, the later ones first.
void prefetch_next_row(TupleTableSlot* row) {
  if (!TTS_IS_BUFFERTUPLE(row)) return;
  const HeapTupleData& tuple = *as<HeapTupleTableSlot>(row)->tuple;
  for (size_t back = 0; back < tuple.t_len; back += PG_CACHE_LINE_SIZE / 2)
    __builtin_prefetch(as<char>(tuple.t_data) - back - PG_CACHE_LINE_SIZE / 2);
}

class FromTable final : public FilteringWay {
 public:
  FromTable(SearchRows& rows, Sorting sorting, Restriction& restriction)
      : FilteringWay(rows, sorting), restriction_(restriction) {}

  bool next_passing() override {
    while (!has_ended_) {
      has_ended_ = !next_unless_failing();
      if (passing_.count < restriction_.most_remembered()) {
        if (has_ended_) {
          restriction_.remember(std::move(passing_));
        } else {
          passing_.add(*table().row(), restriction_.block_rows());
        }
      }
      if (!has_ended_ && !is_skipped()) return true;
    }
    return false;
  }

  void add_to(ScanCounts& counts) const override { ++counts.finished_sequentially; }
  void close() override {
    has_ended_ = false;
    passing_ = {};
    if (scan_ == nullptr) return;
    pg([&] {
      ExecClearTuple(table().row());  // it points into the scan
      table_endscan(std::exchange(scan_, nullptr));
    });
  }

 private:
  bool next_unless_failing() {
    return pg([&] {
      if (scan_ == nullptr)
        scan_ = table_beginscan(table().relation(), table().snapshot(), 0, nullptr);
      while (table_scan_getnextslot(scan_, ForwardScanDirection, table().row())) {
        if (!is_skipped() && !passes()) continue;
        prefetch_next_row(table().row());
        return true;
      }
      return false;
    });
  }

  Restriction& restriction_;
  ListedRows passing_;  // and the skipped rows, until they are too many
  TableScanDesc scan_ = nullptr;
  bool has_ended_ = false;  // a scan that is read past its end starts again
};

}  // namespace

std::unique_ptr<FilteringWay> from_table(SearchRows& rows, Sorting sorting,
                                         Restriction& restriction) {
  return std::make_unique<FromTable>(rows, sorting, restriction);
}

}  // namespace pgexact::node
