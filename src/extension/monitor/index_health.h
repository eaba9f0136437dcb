// What pgexact_indexes shows of each exact index, and the advice that pgexact_check draws from it.
#pragma once

#include "ipc/health.h"

namespace pgexact {

// Appends a warning for each index of this database whose searches do much needless work.
void advise_on_indexes(std::vector<ipc::Check>& checks);

}  // namespace pgexact
