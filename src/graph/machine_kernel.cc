#include "graph/machine_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/machine_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pgexact::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void step_machines(const Transitions& table, uint32_t steps, std::span<Machine> machines) {
  const hn::CappedTag<uint64_t, last_stops> d;
  const auto first_that_applies = [&](const Machine& machine) HWY_ATTR {
    for (size_t at = machine.state;; at += hn::MaxLanes(d)) {
      const auto missing = hn::AndNot(hn::Set(d, machine.flags), hn::LoadU(d, &table.required[at]));
      const intptr_t lane = hn::FindFirstTrue(d, hn::Eq(missing, hn::Zero(d)));
      if (lane >= 0) return at + static_cast<size_t>(lane);
    }
  };
  for (Machine& stored : machines) {
    Machine machine = stored;
    for (uint32_t left = steps;
         left > 0 && take_step(machine, table.moves[first_that_applies(machine)]);)
      --left;
    stored = machine;
  }
}

}  // namespace pgexact::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pgexact::simd {

HWY_EXPORT(step_machines);

void move_machines(const Transitions& table, uint32_t steps, std::span<Machine> machines) {
  HWY_DYNAMIC_DISPATCH(step_machines)(table, steps, machines);
}

}  // namespace pgexact::simd
#endif
