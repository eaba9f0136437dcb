// The duplicate_groups table function: groups the rows that chains of short distances connect.
// Pairs are merged as they are found and never stored, so memory grows only with the rows.
#pragma once

#include "extension/functions/jobs/keys.h"
#include "extension/functions/jobs/source.h"
#include "vector/metric.h"

namespace pgexact {

// Emits each row of a group of two or more, with the group's smallest key.
void find_duplicates(Source& source, const KeyType& key_type, const KeyOrder& order, Metric metric,
                     double max_distance, const std::function<void(Datum key, Datum group)>& emit);

}  // namespace pgexact
