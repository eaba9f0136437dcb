// The checks behind pgexact_check() and pgexact-worker --check. A missing or failing worker gives a
// failed Check, not an exception, and the list always has the same checks in the same order.
#pragma once

#include <vector>

#include "ipc/client.h"

namespace pgexact::ipc {

enum class Verdict { ok, warning, failed, skipped };

const char* name_of(Verdict verdict);

struct Check {
  const char* name;
  Verdict verdict;
  std::string detail;
  std::string hint{};  // what to do about it
};

inline constexpr const char* worker_down_hint =
    "Queries run in the backend meanwhile. The server's log says why the worker is down; if its "
    "device is missing, set pgexact.device = auto.";

// Appends the checks of the worker, its driver, its device, the SIMD target and a computation.
// `connect` throws ConnectionError or DeviceError if there is no worker to be had.
void check_worker(const std::function<Client&()>& connect, std::vector<Check>& checks);

// Appends the same checks where there is no worker to ask, with this one as the first.
void check_without_worker(Check worker, std::vector<Check>& checks);

// The worker's status now, after measuring its costs again if asked.
Status describe(Client& client, bool calibrate);

}  // namespace pgexact::ipc
