// Why a piece of work ran in the worker or in the backend. The order of Reason matters: the two
// predicates compare it, and reason_names, which users see, follows it.
#pragma once

#include <array>
#include <cstdint>

namespace pgexact {

enum class Reason : uint32_t {
  // In the worker.
  worker_faster,
  offload_forced,
  // In the backend, by choice.
  backend_faster,
  offload_off,
  no_worker,
  temporary_index,
  nothing_to_compute,
  survey,
  // In the backend, though meant for the worker.
  cannot_start,
  worker_starting,
  worker_down,
  breaker_open,
  worker_failed,
  timeout,
  no_room,
  loading,
};

inline constexpr std::array reason_names{"expected to be faster",
                                         "pgexact.offload asks for it",
                                         "expected to be faster",
                                         "pgexact.offload is off",
                                         "pgexact.start_worker is off",
                                         "temporary index",
                                         "nothing to compute",
                                         "every row is surveyed",
                                         "worker cannot be started",
                                         "worker is starting",
                                         "worker is down",
                                         "circuit breaker is open",
                                         "worker failed",
                                         "request timed out",
                                         "no device memory",
                                         "index is being loaded"};

constexpr bool is_offloaded(Reason reason) { return reason < Reason::backend_faster; }
constexpr bool is_fallback(Reason reason) { return reason >= Reason::cannot_start; }

}  // namespace pgexact
