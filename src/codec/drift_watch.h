// Notices that a writer's rows have moved away from their centre, by a run of rows that each lie
// the same way from it as the one before.
#pragma once

#include "codec/codec.h"

namespace pgexact {

class DriftWatch {
 public:
  static constexpr size_t sample_rows = 31;

  // Takes a row's first slot. All rows since clear() have one codec and one centre.
  void note(const Codec& codec, const EncodedRows& row) {
    if (run_ > 0) {
      const EncodedRows last = rows(row.size).slice({(run_ - 1) % sample_rows, 1});
      if (last == row) return;  // copies of one row say nothing of the others
      if (!codec.lean_together(last, row)) run_ = 0;
    }
    const size_t place = run_++ % sample_rows;
    headers_.resize(std::min(run_, sample_rows) * row.size.header);
    codes_.resize(std::min(run_, sample_rows) * row.size.code);
    RowSpace{row.size, headers_.data(), codes_.data()}.from(place).store(row);
  }
  void clear() { run_ = 0; }

  size_t run() const { return run_; }
  // The run's latest.
  EncodedRows rows(RowSize size) const {
    return {size, std::min(run_, sample_rows), headers_.data(), codes_.data()};
  }

 private:
  size_t run_ = 0;
  std::vector<std::byte> headers_;
  std::vector<std::byte> codes_;
};

}  // namespace pgexact
