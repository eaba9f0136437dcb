// Sieves on the host: checking them, running them, and making them. sieve_formulas.h says what they
// mean.
#pragma once

#include <span>
#include <vector>

#include "search/sieve_formulas.h"
#include "util/range.h"
#include "util/tid.h"

namespace pgexact {

inline constexpr size_t max_filter_columns = 8;
inline constexpr size_t max_sieve_steps = 64;
inline constexpr size_t max_set_words = size_t{1} << 16;
inline constexpr size_t max_listed_words = size_t{1} << 18;
inline constexpr size_t max_sieve_words = 2 * max_set_words + max_listed_words + 1;
// Of a step that tries each of its words in turn.
inline constexpr size_t max_tried_words = 256;

inline uint64_t value_of(const Tid& tid) {
  return uint64_t{tid.block_high} << 32 | uint64_t{tid.block_low} << 16 | tid.position;
}

inline Tid tid_in(uint64_t value) {
  return {static_cast<uint16_t>(value >> 32), static_cast<uint16_t>(value >> 16),
          static_cast<uint16_t>(value)};
}

// Which of some slots a sieve keeps. `some` stands for an unknown answer too.
enum class Kept { none, some, all };

// All the values of an index part, as value_place() arranges them.
struct ValueTable {
  const uint64_t* values;
  size_t columns;

  const uint64_t& at(size_t slot, size_t column) const {
    return values[value_place(slot, column, columns)];
  }
};

// With no steps, it keeps every slot.
struct Sieve {
  std::span<const SieveStep> steps;
  std::span<const uint64_t> words;

  bool empty() const { return steps.empty(); }
  // Whether it is safe to run on slots of so many values, whatever its words hold.
  bool is_valid(size_t columns) const;

  // For slots of which only this is known: their value in the column lies from `least` to `most`.
  Kept keeps(size_t column, uint64_t least, uint64_t most) const;
  // A bit for each of up to 64 slots, which may lie anywhere. It is set if the slot is kept.
  uint64_t keeps(const ValueTable& table, std::span<const uint32_t> slots) const;
  // A bit for each column in which every slot that is kept has one of a list of values.
  uint32_t equality_columns() const;
};

// The values of consecutive slots, a column after another.
struct SlotValues {
  const uint64_t* values;
  size_t stride;  // from one column to the next
  size_t count;
};

namespace simd {

// A bit for each of up to 64 slots, set if the sieve keeps it.
uint64_t sift(const Sieve& sieve, const SlotValues& slots);

}  // namespace simd

// Owns a sieve. The caller keeps within the limits above.
struct SieveMaker {
  Sieve sieve() const { return {steps, words}; }
  bool operator==(const SieveMaker& other) const;

  void add(uint32_t kind, size_t column = 0, std::span<const uint64_t> own = {});
  // Keeps these values, and about one in 30,000 others until the set has max_set_words.
  void add_set(size_t column, std::span<const uint64_t> values);
  void append(const SieveMaker& other);

  static size_t set_words(size_t values);

  std::vector<SieveStep> steps;
  std::vector<uint64_t> words;
};

// The words of a sieve_rows step.
class RowList {
 public:
  // For TIDs up to this block and this position.
  RowList(size_t last_block, size_t last_position);

  // Position 0 stands for all the rows of the block.
  void add(const Tid& tid);
  std::span<const uint64_t> words() const { return words_; }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace pgexact
