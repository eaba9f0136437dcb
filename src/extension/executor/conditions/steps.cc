#include "extension/executor/conditions/steps.h"

namespace pgexact::node {

Steps Steps::one(uint32_t kind, size_t column, std::span<const uint64_t> words) {
  if (words.empty()) return decided(false);
  if (words.size() > max_tried_words) return {};
  Steps made{Keeps::some, true};
  made.sieve.add(kind, column, words);
  return made;
}

Steps Steps::within(size_t column, std::vector<uint64_t> ends) {
  bool are_points = true;
  for (size_t i = 0; i < ends.size(); i += 2) are_points = are_points && ends[i] == ends[i + 1];
  if (!are_points || ends.size() <= 2 * most_ranges) return one(sieve_ranges, column, ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  Steps made{Keeps::some, true};
  made.sieve.add_set(column, ends);
  return made;
}

void Steps::join(const Steps& other, bool either) {
  const Keeps decisive = either ? Keeps::all : Keeps::nothing;
  if (keeps == decisive) return;
  if (other.keeps == decisive) {
    *this = other;
    return;
  }
  is_final = (is_whole || is_final) && (other.is_whole || other.is_final);
  is_whole = is_whole && other.is_whole;
  if (other.keeps != Keeps::some) return;
  sieve.append(other.sieve);
  if (std::exchange(keeps, Keeps::some) == Keeps::some)
    sieve.add(either ? sieve_either : sieve_both);
}

}  // namespace pgexact::node
