// A connection's shared memory: an input area that the backend writes, then an output area that the
// worker writes. It is a memfd with a sealed size, so it has no name, is not limited by /dev/shm,
// and cannot shrink under the other side. Either side may write to it at any time, so copy a value
// before checking it.
#pragma once

#include <cstring>
#include <memory>
#include <span>

#include "ipc/protocol.h"
#include "ipc/socket.h"
#include "util/tid.h"

namespace pgexact::ipc {

inline constexpr size_t input_bytes = size_t{8} << 20;
inline constexpr size_t output_bytes = max_step_bytes;
// A tile with its tags fits either half, and a step's cutoffs fit after the first.
static_assert(std::max(max_tile_bytes + max_tile_rows * 8, max_step_queries * 8) <=
              input_bytes / 2);

// What a ScanIndex has left for its queries and ranges.
inline constexpr size_t max_query_bytes =
    input_bytes - max_mask_words * 4 - max_sieve_words * 8 - 4096;
static_assert(max_ranges * (2 * max_dims + 128) < max_query_bytes);
static_assert(2 * max_batch * (sizeof(Candidate) + sizeof(Tid)) + max_scan_queries * 192 <=
              output_bytes);

// Hands out consecutive, aligned arrays of an area, and never past its end. The writer and the
// reader of a message ask for the same arrays in the same order.
class Cursor {
 public:
  explicit Cursor(std::span<std::byte> area) : area_(area) {}

  template <class T>
  std::span<T> take(size_t count) {
    require(count <= (area_.size() - used_) / sizeof(T), "data does not fit the shared area");
    T* data = reinterpret_cast<T*>(area_.data() + used_);
    used_ += round_up(count * sizeof(T), alignment);
    return {data, count};
  }

  // For what says where to read or write, and so must not change once it is checked.
  template <class T>
  std::vector<T> copy(size_t count) {
    const std::span<T> shared = take<T>(count);
    return {shared.begin(), shared.end()};
  }

  template <class T>
  void put(std::span<const T> values) {
    const std::span<T> to = take<T>(values.size());
    if (!values.empty() && to.data() != values.data())
      std::memcpy(to.data(), values.data(), values.size_bytes());
  }

  size_t used() const { return used_; }

 private:
  static constexpr size_t alignment = 64;
  std::span<std::byte> area_;
  size_t used_ = 0;
};

class SharedArea {
 public:
  // A new, sealed memfd for the constructor on both sides.
  static Descriptor create();

  // Checks the size and the seals. The descriptor may be closed afterwards.
  explicit SharedArea(const Descriptor& memory);

  std::span<std::byte> input_area() const { return all().first(input_bytes); }
  Cursor input() const { return Cursor(input_area()); }
  Cursor output() const { return Cursor(all().subspan(input_bytes)); }

 private:
  std::span<std::byte> all() const { return {start_.get(), input_bytes + output_bytes}; }

  std::shared_ptr<std::byte> start_;  // owns the mapping
};

}  // namespace pgexact::ipc
