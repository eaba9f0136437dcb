// The instruction sets that the kernels were compiled for and that this CPU runs. Dispatch is
// process-wide, so no other thread may be in a kernel during force_target().
#pragma once

#include <cstdint>
#include <vector>

namespace pgexact::simd {

struct Target {
  int64_t id;
  const char* name;
};

// Best first; dispatch picks the first.
std::vector<Target> targets();

// For tests: dispatches to this target alone, or to the best again when `id` is 0.
void force_target(int64_t id);

}  // namespace pgexact::simd
