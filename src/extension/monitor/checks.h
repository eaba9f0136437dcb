// A check as a row of name, status, detail and hint.
#pragma once

#include "extension/pg/result_set.h"
#include "ipc/health.h"

namespace pgexact {

inline void add_check(ResultSet& result, const ipc::Check& check) {
  result.add({text_column(check.name), text_column(name_of(check.verdict)),
              text_column(check.detail), text_column(check.hint)});
}

}  // namespace pgexact
