// Words for a user about why the worker does not take work, and what to change. Errors, the log and
// pgexact_check() all use these.
#pragma once

#include <string>

#include "extension/offload/shared_state.h"

namespace pgexact {

inline constexpr const char* worker_of_other_version = "worker is of another protocol version";

struct Advice {
  std::string cause;  // a phrase in lower case
  std::string cure;   // sentences
};

// For a worker that is not ready.
Advice advice_on(const WorkerInfo& worker);
// For work that fell back to the backend.
Advice advice_on(Reason fallback);

}  // namespace pgexact
