// What a cluster's processes share: the worker's state, the breaker, counters and progress.
//
// Only the launcher publishes WorkerInfo, which is copied whole under a spinlock; the rest is
// atomics. Without shared_preload_libraries, each backend has its own and the worker is disabled.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "extension/offload/fallback_reason.h"
#include "ipc/protocol.h"
#include "util/breaker.h"

namespace pgexact {

enum class WorkerState : uint32_t { disabled, starting, ready, down };

const char* name_of(WorkerState state);

struct WorkerInfo {
  WorkerState state;
  int32_t pid;
  uint64_t starts;  // tells one worker process from the next
  ipc::Text<108> address;
  ipc::Status status;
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

// Written by one backend, and in use while `pid` is not 0.
struct ProgressSlot {
  std::atomic<int32_t> pid;
  std::atomic<uint32_t> role;
  std::atomic<Operation> operation;
  std::atomic<uint32_t> phase;
  std::atomic<uint64_t> queries_done;
  std::atomic<uint64_t> rows_done;
  std::atomic<uint64_t> round;
};

// Call only while shared_preload_libraries is being loaded.
void request_shared_state();

WorkerInfo worker_info();
void publish(const WorkerInfo& info);

Counters& counters(Operation operation);

// Trips on a worker that is running but fails its requests.
Breaker& breaker();

// One for each backend; none without shared_preload_libraries.
std::span<ProgressSlot> progress_slots();

}  // namespace pgexact
