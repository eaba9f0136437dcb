// Numbers 64-bit names from 0, in the order in which they first come.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "util/memory.h"
#include "util/pause.h"

namespace pgexact {

class NodeNumbers {
 public:
  explicit NodeNumbers(Pause pause);

  // Names come in batches, so that their cache misses overlap. There may be 2³² − 1 in all.
  void look_up(std::span<const int64_t> names, uint32_t* numbers);

  size_t size() const { return names_.size(); }
  int64_t name_of(uint32_t number) const { return names_[number]; }

 private:
  struct [[gnu::packed]] Bucket {
    int64_t name;
    uint32_t number;
  };
  static constexpr uint32_t empty = UINT32_MAX;

  size_t home_of(int64_t name) const;
  Bucket& bucket_of(int64_t name) const;
  void make_room(size_t names);

  Pause pause_;
  std::vector<int64_t> names_;
  Array<Bucket> buckets_;
  int bits_ = 0;  // of their count, at least twice the names'
};

}  // namespace pgexact
