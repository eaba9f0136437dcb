// A random sample of an index part's values, kept on the host, which tells roughly what share of
// the slots a sieve keeps before a GPU runs it. It affects only the choice of a pass, and never a
// result.
#pragma once

#include <random>

#include "search/sieve.h"

namespace pgexact {

class ValueSample {
 public:
  explicit ValueSample(size_t columns) : values_(columns * most_slots), columns_(columns) {}

  // As IndexPart::grow() and write_values().
  void grow(size_t slots);
  void write(std::span<const uint32_t> slots, std::span<const uint64_t> values);

  // The part must have slots.
  double share_kept(const Sieve& sieve) const;
  // One from each of the equal stretches that the part's slots are divided into.
  std::span<const uint32_t> slots() const { return slots_; }

 private:
  static constexpr size_t most_slots = 2048;

  void add_stretch();
  void merge_stretches();

  std::vector<uint64_t> values_;  // by column, then stretch
  size_t columns_;
  size_t stretch_slots_ = 64;
  std::vector<uint32_t> slots_;
  std::minstd_rand random_;
};

}  // namespace pgexact
