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
  using FilteringWay::FilteringWay;

  bool next_passing() override {
    return pg([&] {
      if (scan_ == nullptr)
        scan_ = table_beginscan(table().relation(), table().snapshot(), 0, nullptr);
      while (!has_ended_ && table_scan_getnextslot(scan_, ForwardScanDirection, table().row())) {
        if (!passes()) continue;
        prefetch_next_row(table().row());
        return true;
      }
      has_ended_ = true;
      return false;
    });
  }

  void add_to(ScanCounts& counts) const override { ++counts.finished_sequentially; }
  void close() override {
    has_ended_ = false;
    if (scan_ == nullptr) return;
    pg([&] {
      ExecClearTuple(table().row());  // it points into the scan
      table_endscan(std::exchange(scan_, nullptr));
    });
  }

 private:
  TableScanDesc scan_ = nullptr;
  bool has_ended_ = false;  // a scan that is read past its end starts again
};

}  // namespace

std::unique_ptr<FilteringWay> from_table(SearchRows& rows, Sorting sorting) {
  return std::make_unique<FromTable>(rows, sorting);
}

}  // namespace pgexact::node
