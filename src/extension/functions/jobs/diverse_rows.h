// Chooses rows that are near a query and far from each other, by maximal marginal relevance.
#pragma once

#include "extension/functions/jobs/query_source.h"

namespace pgexact {

struct DiversityOptions {
  Metric metric;
  size_t k;
  double relevance;  // from 0 to 1
};

// Calls `emit` for each chosen row in turn, with its distance from the query. The vectors must be
// dense, and must fit pgexact.batch_memory.
void choose_diverse_rows(QuerySource& rows, const KeyType& key_type, const Vector& query,
                         const DiversityOptions& options,
                         const std::function<void(Datum key, double distance)>& emit);

}  // namespace pgexact
