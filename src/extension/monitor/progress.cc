#include "extension/monitor/progress.h"

#include "extension/pg/boundary.h"

extern "C" {
#include <storage/ipc.h>
}

namespace pgexact {
namespace {

ProgressSlot* own_slot = nullptr;

// Each backend starts from a slot of its own, so that few contend for one.
ProgressSlot* claim_slot() {
  const std::span<ProgressSlot> slots = progress_slots();
  for (size_t i = 0; i < slots.size(); ++i) {
    ProgressSlot& slot = slots[(compat::backend_number() + i) % slots.size()];
    if (int32_t free = 0; slot.pid.compare_exchange_strong(free, -1)) return &slot;
  }
  return nullptr;
}

// A terminated backend runs no destructors.
void free_own_slot(int /*status*/ = 0, Datum /*argument*/ = 0) {
  if (own_slot != nullptr) std::exchange(own_slot, nullptr)->pid = 0;
}

}  // namespace

Progress::Progress(Operation operation, Phase first) {
  if (own_slot != nullptr) return;
  static bool registered = false;
  if (!std::exchange(registered, true)) pg([] { before_shmem_exit(free_own_slot, 0); });
  ProgressSlot* slot = own_slot = claim_slot();
  if (slot == nullptr) return;
  slot_ = slot;
  slot->role = GetSessionUserId();
  slot->operation = operation;
  set_phase(first);
  slot->queries_done = slot->rows_done = slot->round = 0;
  slot->pid = MyProcPid;
}

Progress::~Progress() {
  if (slot_ == own_slot) free_own_slot();
}

}  // namespace pgexact
