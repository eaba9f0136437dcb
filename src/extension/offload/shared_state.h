// What a cluster's processes share: the worker's state, the breaker, counters and progress.
//
// Only the launcher publishes WorkerInfo, which is copied whole under a spinlock; the rest is
// atomics. Without shared_preload_libraries the state comes out of the server's spare shared
// memory, so it must stay small. A backend that cannot get it has a private one, and no worker.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "extension/offload/fallback_reason.h"
#include "ipc/protocol.h"
#include "util/breaker.h"

namespace pgexact {

enum class WorkerState : uint32_t { disabled, not_started, starting, ready, down };

// Why no launcher runs, if the state is disabled or down.
enum class Obstacle : uint32_t {
  none,
  forbidden,
  no_shared_memory,
  other_library,
  no_process_slot,
  launch_failed
};

const char* name_of(WorkerState state);

struct WorkerInfo {
  // Whether a fault keeps the worker from being ready. Its first start is no fault.
  bool has_failed() const {
    return state == WorkerState::down ||
           (state == WorkerState::starting && !status.error.view().empty());
  }

  // Whether the worker is ready, or will be once work asks for it.
  bool is_expected() const { return state != WorkerState::disabled && !has_failed(); }

  WorkerState state;
  int32_t pid;
  uint64_t starts;  // tells one worker process from the next
  ipc::Text<108> address;
  ipc::Status status;
  Obstacle obstacle = Obstacle::none;
};

enum class Operation : uint32_t {
  batch_dot_product,
  batch_cosine_similarity,
  batch_distance,
  batch_knn,
  matmul,
  maxsim,
  knn_join,
  similarity_join,
  duplicate_groups,
  kmeans,
  index_scan,
  pattern_join,
  apply_transitions,
  graph_traverse,
  graph_order,
};

inline constexpr std::array operation_names{"batch_dot_product",
                                            "batch_cosine_similarity",
                                            "batch_distance",
                                            "batch_knn",
                                            "matmul",
                                            "maxsim",
                                            "knn_join",
                                            "similarity_join",
                                            "duplicate_groups",
                                            "kmeans",
                                            "index_scan",
                                            "pattern_join",
                                            "apply_transitions",
                                            "graph_traverse",
                                            "graph_order"};

struct Counters {
  std::atomic<uint64_t> local_calls;
  std::atomic<uint64_t> offloaded_calls;
  std::array<std::atomic<uint64_t>, reason_names.size()> fallbacks;
  std::atomic<uint64_t> local_ns;
  std::atomic<uint64_t> offloaded_ns;
  std::atomic<uint64_t> bytes_sent;
  std::atomic<uint64_t> bytes_received;
  std::atomic<uint64_t> rows_verified;
};

// Written by one backend, and free while `pid` is 0. It is negative while the slot is being filled.
struct ProgressSlot {
  std::atomic<int32_t> pid;
  std::atomic<uint32_t> role;
  std::atomic<Operation> operation;
  std::atomic<uint32_t> phase;
  std::atomic<uint64_t> queries_done;
  std::atomic<uint64_t> rows_done;
  std::atomic<uint64_t> round;
};

// A time during which searches that were meant for the worker ran in the backend. In seconds.
struct SlowPeriod {
  std::atomic<double> first;  // 0 if there is none
  std::atomic<double> last;
  std::atomic<Reason> reason;
  std::atomic<bool> is_logged;
};

// _PG_init() calls one of these: the first while shared_preload_libraries is being loaded.
void request_shared_state();
void attach_shared_state();
bool is_preloaded();

WorkerInfo worker_info();
void publish(const WorkerInfo& info);

// Whether the caller is the one who should register a launcher now. None is while one runs, or for
// a few seconds after the last attempt. Call note_no_process_slot() if the postmaster refuses.
bool claim_launch();
void note_no_process_slot();

// Makes this process the cluster's launcher until it exits. False if another one is.
bool become_launcher();

Counters& counters(Operation operation);

// Trips on a worker that is running but fails its requests.
Breaker& breaker();

// The first period is for a lack of memory, and the second for every other reason.
std::array<SlowPeriod, 2>& slow_periods();

std::span<ProgressSlot> progress_slots();

}  // namespace pgexact
