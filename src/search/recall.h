// What a search under pgexact.recall asks of a pass, and what the pass says that it did.
//
// Any pass may ignore the target and be exact. docs/internals/recall.md has the method.
#pragma once

#include <cstdint>

namespace pgexact {

inline constexpr double least_recall = 0.5;

// The pass may leave candidates out, if on average it returns `share` of the smallest `rows`.
struct RecallTarget {
  double share = 1;
  uint64_t rows = 0;

  bool is_set() const { return share < 1; }
};

struct RecallReport {
  enum class Kind : uint64_t {
    exact,
    approximate,  // the batch may lack candidates under its limit, which is not no_candidate
    audit,        // exact, and `measured` is what an approximate pass would have returned
  };

  Kind kind = Kind::exact;
  double visited = 1;  // the share of the request's rows whose short codes the pass planned to read
  double measured = 0;
};

}  // namespace pgexact
