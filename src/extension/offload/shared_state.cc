#include "extension/offload/shared_state.h"

#include <memory>
#include <new>

#include "extension/offload/settings.h"
#include "extension/pg/buffer_guesses.h"
#include "util/stopwatch.h"

extern "C" {
#include <storage/ipc.h>
#include <storage/lwlock.h>
#include <storage/shmem.h>
#include <storage/spin.h>
}

namespace pgexact {
namespace {

static_assert(std::atomic<uint64_t>::is_always_lock_free);

// A session may load a newer library than the one that made the state. Raise the last term for a
// change to SharedState that keeps its size.
constexpr uint32_t state_version = ipc::protocol_version * 256 + 1;

// The seconds that a launcher may take to appear, which is also the least time between attempts.
constexpr double launch_interval = 3;

// The launcher, and the last attempt to start one.
struct Launch {
  bool is_running = false;
  bool is_awaited = false;  // one was asked for, and has not ended in good order since
  Obstacle obstacle = Obstacle::none;
  double attempted_at = -launch_interval;

  bool is_recent(double now) const { return now - attempted_at < launch_interval; }
};

struct SharedState {
  SharedState() noexcept { SpinLockInit(&lock); }

  uint32_t version = state_version;
  slock_t lock;
  WorkerInfo worker{};
  Launch launch;
  Breaker breaker;
  std::array<SlowPeriod, 2> slow_periods{};
  std::array<Counters, operation_names.size()> counters{};
  std::array<ProgressSlot, 256> progress{};
};

// A running server has about 100 kB of shared memory to spare, which its lock table and other
// extensions use too.
static_assert(sizeof(SharedState) < size_t{20} << 10);

SharedState private_state;
SharedState* state = &private_state;
Obstacle why_private = Obstacle::no_shared_memory;
bool preloaded = false;

// The body must be a few instructions that cannot fail.
template <class Body>
void with_lock(Body&& body) {
  SpinLockAcquire(&state->lock);
  body();
  SpinLockRelease(&state->lock);
}

template <class T>
std::span<T> shared_array(const char* name, size_t count) {
  bool found = false;
  const std::span array(static_cast<T*>(ShmemInitStruct(name, count * sizeof(T), &found)), count);
  if (!found) std::uninitialized_value_construct(array.begin(), array.end());
  return array;
}

SharedState* find_or_make_state() { return shared_array<SharedState>("pgexact", 1).data(); }

shmem_request_hook_type next_request_hook = nullptr;
shmem_startup_hook_type next_startup_hook = nullptr;

void request_memory() {
  if (next_request_hook != nullptr) next_request_hook();
  RequestAddinShmemSpace(sizeof(SharedState) + BufferGuesses::table_size() * sizeof(int));
}

Launch awaited_launch() { return {.is_awaited = true, .attempted_at = monotonic_seconds()}; }

void attach_memory() {
  if (next_startup_hook != nullptr) next_startup_hook();
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  state = find_or_make_state();
  if (settings::start_worker) state->launch = awaited_launch();
  BufferGuesses::table =
      shared_array<std::atomic<int>>("pgexact buffer guesses", BufferGuesses::table_size());
  LWLockRelease(AddinShmemInitLock);
}

// After a status other than 0 the postmaster may restart the launcher, so backends wait for that.
void note_launcher_exit(int status, Datum /*argument*/) {
  const Launch awaited = awaited_launch();
  with_lock([&] {
    state->launch = status != 0 ? awaited : Launch{.attempted_at = state->launch.attempted_at};
  });
}

// The state of a worker that has no launcher.
std::pair<WorkerState, Obstacle> without_launcher(const Launch& launch) {
  if (!settings::start_worker) return {WorkerState::disabled, Obstacle::forbidden};
  if (state == &private_state) return {WorkerState::down, why_private};
  if (!launch.is_awaited) return {WorkerState::not_started, Obstacle::none};
  if (launch.obstacle != Obstacle::none) return {WorkerState::down, launch.obstacle};
  if (launch.is_recent(monotonic_seconds())) return {WorkerState::starting, Obstacle::none};
  return {WorkerState::down, Obstacle::launch_failed};
}

}  // namespace

const char* name_of(WorkerState worker_state) {
  constexpr std::array names{"disabled", "not started", "starting", "ready", "down"};
  return names.at(static_cast<size_t>(worker_state));
}

void request_shared_state() {
  preloaded = true;
  next_request_hook = std::exchange(shmem_request_hook, request_memory);
  next_startup_hook = std::exchange(shmem_startup_hook, attach_memory);
}

// ShmemInitStruct() raises an error if no memory is spare, or if the state has another size. It
// holds nothing then, so the statement can go on.
void attach_shared_state() {
  if (!IsUnderPostmaster) return;
  MemoryContext context = CurrentMemoryContext;
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  const uint32 holdoffs = InterruptHoldoffCount;
  why_private = Obstacle::other_library;
  PG_TRY();
  {
    SharedState* found = find_or_make_state();
    if (found->version == state_version) state = found;
  }
  PG_CATCH();
  {
    MemoryContextSwitchTo(context);
    if (geterrcode() == ERRCODE_OUT_OF_MEMORY) why_private = Obstacle::no_shared_memory;
    FlushErrorState();
    InterruptHoldoffCount = holdoffs;
  }
  PG_END_TRY();
  LWLockRelease(AddinShmemInitLock);
}

bool is_preloaded() { return preloaded; }

WorkerInfo worker_info() {
  WorkerInfo info;
  Launch launch;
  with_lock([&] {
    info = state->worker;
    launch = state->launch;
  });
  if (!launch.is_running) std::tie(info.state, info.obstacle) = without_launcher(launch);
  return info;
}

void publish(const WorkerInfo& info) {
  with_lock([&] { state->worker = info; });
}

bool claim_launch() {
  if (!settings::start_worker || state == &private_state) return false;
  const double now = monotonic_seconds();
  bool is_due = false;
  with_lock([&] {
    Launch& launch = state->launch;
    is_due = !launch.is_running && !launch.is_recent(now);
    // A launcher that was registered and never appeared counts as failed until one does appear.
    const bool was_lost = launch.is_awaited && launch.obstacle != Obstacle::no_process_slot;
    if (is_due) launch = {false, true, was_lost ? Obstacle::launch_failed : Obstacle::none, now};
  });
  return is_due;
}

void note_no_process_slot() {
  with_lock([] { state->launch.obstacle = Obstacle::no_process_slot; });
}

bool become_launcher() {
  bool is_first = false;
  with_lock([&] {
    is_first = state != &private_state && !std::exchange(state->launch.is_running, true);
    if (is_first) state->worker.state = WorkerState::starting;
  });
  if (is_first) before_shmem_exit(note_launcher_exit, 0);
  return is_first;
}

std::array<SlowPeriod, 2>& slow_periods() { return state->slow_periods; }

std::span<ProgressSlot> progress_slots() { return state->progress; }

Breaker& breaker() { return state->breaker; }

Counters& counters(Operation operation) { return state->counters[static_cast<size_t>(operation)]; }

}  // namespace pgexact
