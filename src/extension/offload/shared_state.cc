#include "extension/offload/shared_state.h"

#include <memory>
#include <new>

#include "extension/pg/buffer_guesses.h"

extern "C" {
#include <storage/ipc.h>
#include <storage/lwlock.h>
#include <storage/shmem.h>
#include <storage/spin.h>
}

namespace pgexact {
namespace {

static_assert(std::atomic<uint64_t>::is_always_lock_free);

struct SharedState {
  SharedState() noexcept { SpinLockInit(&lock); }

  slock_t lock;
  WorkerInfo worker{};
  Breaker breaker;
  std::array<Counters, operation_names.size()> counters{};
};

SharedState private_state;
SharedState* state = &private_state;
std::span<ProgressSlot> slots;

size_t slot_count() { return static_cast<size_t>(MaxBackends); }

template <class T>
std::span<T> shared_array(const char* name, size_t count) {
  bool found = false;
  const std::span array(static_cast<T*>(ShmemInitStruct(name, count * sizeof(T), &found)), count);
  if (!found) std::uninitialized_value_construct(array.begin(), array.end());
  return array;
}

shmem_request_hook_type next_request_hook = nullptr;
shmem_startup_hook_type next_startup_hook = nullptr;

void request_memory() {
  if (next_request_hook != nullptr) next_request_hook();
  RequestAddinShmemSpace(sizeof(SharedState) + slot_count() * sizeof(ProgressSlot) +
                         BufferGuesses::table_size() * sizeof(int));
}

void attach_memory() {
  if (next_startup_hook != nullptr) next_startup_hook();
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  bool found = false;
  state = static_cast<SharedState*>(ShmemInitStruct("pgexact", sizeof(SharedState), &found));
  if (!found) (new (state) SharedState)->worker.state = WorkerState::starting;
  slots = shared_array<ProgressSlot>("pgexact progress", slot_count());
  BufferGuesses::table =
      shared_array<std::atomic<int>>("pgexact buffer guesses", BufferGuesses::table_size());
  LWLockRelease(AddinShmemInitLock);
}

}  // namespace

const char* name_of(WorkerState worker_state) {
  constexpr std::array names{"disabled", "starting", "ready", "down"};
  return names.at(static_cast<size_t>(worker_state));
}

void request_shared_state() {
  next_request_hook = std::exchange(shmem_request_hook, request_memory);
  next_startup_hook = std::exchange(shmem_startup_hook, attach_memory);
}

WorkerInfo worker_info() {
  SpinLockAcquire(&state->lock);
  const WorkerInfo info = state->worker;
  SpinLockRelease(&state->lock);
  return info;
}

void publish(const WorkerInfo& info) {
  SpinLockAcquire(&state->lock);
  state->worker = info;
  SpinLockRelease(&state->lock);
}

std::span<ProgressSlot> progress_slots() { return slots; }

Breaker& breaker() { return state->breaker; }

Counters& counters(Operation operation) { return state->counters[static_cast<size_t>(operation)]; }

}  // namespace pgexact
