// The pattern_join table function: a join of bit strings, whose queries are the patterns.
#pragma once

#include <functional>

#include "extension/functions/jobs/keys.h"

namespace pgexact {

void match_patterns(Datum rows_sql, Datum patterns_sql, const KeyType& key_type,
                    const std::function<void(Datum row, Datum pattern)>& emit);

}  // namespace pgexact
