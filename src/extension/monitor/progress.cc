#include "extension/monitor/progress.h"

#include "extension/pg/boundary.h"

extern "C" {
#include <storage/ipc.h>
}

namespace pgexact {
namespace {

ProgressSlot* own_slot() {
  const std::span<ProgressSlot> slots = progress_slots();
  const size_t number = compat::backend_number();
  return number < slots.size() ? &slots[number] : nullptr;
}

// A terminated backend runs no destructors.
void clear_at_exit(int /*status*/, Datum /*argument*/) { own_slot()->pid = 0; }

}  // namespace

Progress::Progress(Operation operation, Phase first) {
  ProgressSlot* slot = own_slot();
  if (slot == nullptr || slot->pid != 0) return;
  static bool registered = false;
  if (!std::exchange(registered, true)) pg([] { before_shmem_exit(clear_at_exit, 0); });
  slot_ = slot;
  slot->role = GetSessionUserId();
  slot->operation = operation;
  set_phase(first);
  slot->queries_done = slot->rows_done = slot->round = 0;
  slot->pid = MyProcPid;
}

Progress::~Progress() { slot_->pid = 0; }

}  // namespace pgexact
