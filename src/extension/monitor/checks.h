// Adds a check to a function's result, which must have four text columns: name, status, detail and
// hint. An empty detail or hint becomes NULL.
#pragma once

#include "extension/pg/result_set.h"
#include "ipc/health.h"

namespace pgexact {

inline void add_check(ResultSet& result, const ipc::Check& check) {
  result.add({text_column(check.name), text_column(name_of(check.verdict)),
              text_column(check.detail), text_column(check.hint)});
}

}  // namespace pgexact
