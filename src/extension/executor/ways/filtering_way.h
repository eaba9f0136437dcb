// The base of the ways that do as the plan without the index would: they filter rows, verify each
// that passes, and sort them. A subclass supplies the rows.
#pragma once

#include "extension/executor/ways/way.h"

namespace pgexact::node {

class FilteringWay : public Way {
 public:
  FilteringWay(SearchRows& rows, Sorting sorting) : rows_(rows), sorting_(sorting) {}

  std::optional<Hit> next() final;

  // Goes to the next row that passes the filters, and leaves it in the scan slot. False at the end.
  // After close(), it starts from the first row again.
  virtual bool next_passing() = 0;

 protected:
  // These are of the row in the scan slot: whether it has been dealt with, and whether it passes
  // the filters. Call the second inside pg(), and only for a row that is not skipped.
  bool is_skipped() const {
    return std::ranges::binary_search(skipped_, number_of(table().row()->tts_tid));
  }
  bool passes() const {
    CHECK_FOR_INTERRUPTS();
    return rows_.checks.filters_hold(table().row());
  }
  ScannedTable& table() const { return rows_.table; }

 private:
  void begin();
  TupleTableSlot* next_verified();

  SearchRows& rows_;
  Sorting sorting_;
  bool has_begun_ = false;
  bool fills_sort_ = false;
  std::vector<uint64_t> skipped_;  // sorted TIDs
  size_t sorted_ = 0;              // rows that went into the sort
  size_t taken_ = 0;               // and that came out
};

}  // namespace pgexact::node
