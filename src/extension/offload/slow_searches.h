// Notices when searches that are meant for the worker run in the backend for more than a moment.
//
// Such a period is logged once for the whole cluster. It ends when the worker takes a search, or
// when none has fallen back for some minutes. A period caused by a lack of memory ends only in the
// second way, since the search that the worker takes may be of a smaller index.
#pragma once

#include <vector>

#include "extension/offload/fallback_reason.h"
#include "ipc/health.h"

namespace pgexact {

// May write to the log, and so raise a pending interrupt.
void note_slow_search(Reason fallback);
void note_fast_search();
// For a new worker or changed settings, after which the old cause may no longer hold.
void end_slow_periods();

// Appends a warning for each period that goes on, or one if this session forgoes the worker.
void advise_on_slow_searches(std::vector<ipc::Check>& checks);

}  // namespace pgexact
