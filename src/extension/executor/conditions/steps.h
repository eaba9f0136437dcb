// What a condition on an index's filter columns comes to for one search: the steps of a sieve.
#pragma once

#include "extension/executor/conditions/value_ranges.h"
#include "search/sieve.h"

namespace pgexact::node {

struct Steps {
  enum class Keeps { nothing, some, all };

  static Steps decided(bool is_true) { return {is_true ? Keeps::all : Keeps::nothing, true}; }
  // For a step that tries each of its words in turn. `column` numbers the values of a slot.
  static Steps one(uint32_t kind, size_t column, std::span<const uint64_t> words);
  // Keeps the values between any pair of these ends.
  static Steps within(size_t column, std::vector<uint64_t> ends);

  // Makes these the OR or the AND of themselves and the others. Start from decided(!either).
  void join(const Steps& other, bool either);

  Keeps keeps = Keeps::all;
  bool is_whole = false;  // it left out no part of the condition
  bool is_final = false;  // it will leave out the same when more is known
  SieveMaker sieve{};     // if it keeps some
};

// A set is quicker than more ranges than these.
inline constexpr size_t most_ranges = 6;

}  // namespace pgexact::node
