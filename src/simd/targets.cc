#include "simd/targets.h"

#include <hwy/highway.h>
#include <hwy/targets.h>

namespace pgexact::simd {

std::vector<Target> targets() {
  std::vector<Target> found;
  for (const int64_t id : hwy::SupportedAndGeneratedTargets()) {
    found.push_back({id, hwy::TargetName(id)});
  }
  return found;
}

void force_target(int64_t id) { hwy::SetSupportedTargetsForTest(id); }

}  // namespace pgexact::simd
