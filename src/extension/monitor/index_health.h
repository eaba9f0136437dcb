// What pgexact_indexes shows of each exact index, and the advice that pgexact_check draws from it.
#pragma once

#include "ipc/health.h"

namespace pgexact {

// Appends a warning for each exact index of this database that wastes space or work, and for each
// approximate index that an exact one leaves unused.
void advise_on_indexes(std::vector<ipc::Check>& checks);

// Appends a warning for each index of this database that the worker keeps partly in a file.
void advise_on_spilled_indexes(ipc::Client& client, std::vector<ipc::Check>& checks);

}  // namespace pgexact
