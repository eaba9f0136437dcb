#include "graph/node_numbers.h"

#include <algorithm>
#include <bit>

namespace pgexact {
namespace {

constexpr size_t names_ahead = 24;

}  // namespace

NodeNumbers::NodeNumbers(Pause pause) : pause_(std::move(pause)) { make_room(1); }

// The golden ratio spreads runs of names, and any other even steps, with next to no collision.
size_t NodeNumbers::home_of(int64_t name) const {
  return static_cast<uint64_t>(name) * 0x9e3779b97f4a7c15U >> (64 - bits_);
}

NodeNumbers::Bucket& NodeNumbers::bucket_of(int64_t name) const {
  size_t at = home_of(name);
  while (buckets_[at].name != name && buckets_[at].number != empty)
    at = (at + 1) & ((size_t{1} << bits_) - 1);
  return buckets_[at];
}

void NodeNumbers::make_room(size_t names) {
  if (2 * names <= size_t{1} << bits_) return;
  bits_ = static_cast<int>(std::bit_width(2 * names));
  buckets_ = {};
  buckets_ = Array<Bucket>(size_t{1} << bits_);
  std::fill_n(buckets_.data(), size_t{1} << bits_, Bucket{0, empty});
  for (size_t i = 0; i < names_.size(); ++i) {
    if (i % 65536 == 0) pause_();
    __builtin_prefetch(&buckets_[home_of(names_[std::min(i + names_ahead, names_.size() - 1)])]);
    bucket_of(names_[i]) = {names_[i], static_cast<uint32_t>(i)};
  }
}

void NodeNumbers::look_up(std::span<const int64_t> names, uint32_t* numbers) {
  make_room(names_.size() + names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    __builtin_prefetch(&buckets_[home_of(names[std::min(i + names_ahead, names.size() - 1)])]);
    Bucket& bucket = bucket_of(names[i]);
    if (bucket.number == empty) {
      bucket = {names[i], static_cast<uint32_t>(names_.size())};
      names_.push_back(names[i]);
    }
    numbers[i] = bucket.number;
  }
}

}  // namespace pgexact
