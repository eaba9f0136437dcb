// Arranges a user's transitions for the devices, and translates states both ways.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/machines.h"

namespace pgexact {

inline constexpr size_t max_transitions = size_t{1} << 24;

struct Transition {
  int32_t from;
  int32_t to;
  uint64_t required;
  uint64_t set_flags;
  uint64_t clear_flags;
};

class TransitionTable {
 public:
  // Of those that leave a state, the first in this order that applies is taken.
  explicit TransitionTable(std::vector<Transition> transitions);

  Transitions view() const { return {required_, moves_}; }
  // Of one state's transitions.
  size_t longest_list() const { return longest_list_; }

  // Empty if no transition names the state.
  std::optional<uint32_t> place_of(int32_t state) const {
    const auto found = places_.find(state);
    return found == places_.end() ? std::nullopt : std::optional(found->second);
  }
  int32_t state_at(uint32_t place) const { return states_[place]; }

 private:
  void add(int32_t state, uint64_t required, const Move& move);

  std::vector<uint64_t> required_;
  std::vector<Move> moves_;
  std::vector<int32_t> states_;
  std::unordered_map<int32_t, uint32_t> places_;
  size_t longest_list_ = 0;
};

// Whether the kernels stay within a table and machines that came from another process.
bool is_valid(const Transitions& table, std::span<const Machine> machines);

}  // namespace pgexact
