// The rows that a scan node has returned, so that a cursor can move backwards over them and then
// forwards again. A search itself only moves forwards.
#pragma once

#include "extension/index/search/ranking.h"

namespace pgexact::node {

class ScrollHistory {
 public:
  // Moves by one row, and returns it; empty past either end. `search` gives the next new row.
  template <class Search>
  std::optional<index::Hit> step(bool forwards, Search search) {
    if (forwards && position_ == hits_.size() && !is_complete_) {
      const std::optional<index::Hit> hit = search();
      is_complete_ = !hit;
      if (hit) hits_.push_back(*hit);
    }
    if (forwards && position_ <= hits_.size()) ++position_;
    if (!forwards && position_ > 0) --position_;
    if (position_ == 0 || position_ > hits_.size()) return {};
    return hits_[position_ - 1];
  }

 private:
  std::vector<index::Hit> hits_;
  size_t position_ = 0;  // of the current row, from 1; 0 is before the first
  bool is_complete_ = false;
};

}  // namespace pgexact::node
