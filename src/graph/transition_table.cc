#include "graph/transition_table.h"

#include <algorithm>
#include <map>

namespace pgexact {

TransitionTable::TransitionTable(std::vector<Transition> transitions) {
  constexpr Move stopping{0, 0, stop};
  std::multimap<int32_t, Transition> by_state;
  for (const Transition& one : transitions) by_state.emplace(one.from, one);
  std::ranges::transform(by_state, transitions.begin(), [](const auto& one) { return one.second; });
  for (size_t i = 0; i < transitions.size(); ++i) {
    const Transition& one = transitions[i];
    add(one.from, one.required, {~one.clear_flags, one.set_flags, 0});
    longest_list_ = std::max(longest_list_, moves_.size() - places_[one.from]);
    if (i + 1 == transitions.size() || transitions[i + 1].from != one.from)
      add(one.from, 0, stopping);
  }
  for (const Transition& one : transitions) {
    if (!places_.contains(one.to)) add(one.to, 0, stopping);
  }
  for (size_t place = 0, i = 0; i < transitions.size(); ++i, ++place) {
    place = std::max<size_t>(place, places_[transitions[i].from]);
    moves_[place].state = places_[transitions[i].to];
  }
  required_.resize(required_.size() + last_stops, 0);
  moves_.resize(required_.size(), stopping);
}

void TransitionTable::add(int32_t state, uint64_t required, const Move& move) {
  places_.try_emplace(state, moves_.size());
  required_.push_back(required);
  moves_.push_back(move);
  states_.push_back(state);
}

bool is_valid(const Transitions& table, std::span<const Machine> machines) {
  if (table.moves.size() < last_stops) return false;
  const size_t last = table.moves.size() - last_stops;
  return table.required[last] == 0 &&
         std::ranges::all_of(
             table.moves,
             [&](const Move& move) { return move.state <= last || move.state == stop; }) &&
         std::ranges::all_of(machines, [&](const Machine& one) { return one.state <= last; });
}

}  // namespace pgexact
