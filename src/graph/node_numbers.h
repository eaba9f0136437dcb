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
  explicit NodeNumbers(Pause pause) : pause_(std::move(pause)) {}

  // Names come in batches, so that their cache misses overlap. There may be 2³² − 1 in all.
  void look_up(std::span<const int64_t> names, uint32_t* numbers);

  size_t size() const { return names_.size(); }
  int64_t name_of(uint32_t number) const { return names_[number]; }

 private:
  struct Bucket {
    int64_t name;
    uint32_t number;
  };
  static constexpr uint32_t empty = UINT32_MAX;

  bool is_small(int64_t name) const { return static_cast<uint64_t>(name) < small_.size(); }
  size_t home_of(int64_t name) const;
  uint32_t& number_of(int64_t name);
  void prefetch(int64_t name) const;
  void make_room(size_t more);

  Pause pause_;
  std::vector<int64_t> names_;
  // Serial keys are their own places in a table that suits the caches. Others are hashed.
  std::vector<uint32_t, HostAllocator<uint32_t>> small_;
  std::vector<Bucket, HostAllocator<Bucket>> buckets_;
  size_t hashed_ = 0;
  int bits_ = 0;  // of the buckets' count
};

}  // namespace pgexact
