// Counts each index's verified rows in PostgreSQL's cumulative statistics, beside its searches, so
// that both last as long and are reset together. These functions may raise a PostgreSQL error.
#pragma once

#include "extension/pg/base.h"

namespace pgexact::index {

struct Usage {
  uint64_t searches;
  uint64_t rows_verified;
};

// The count is kept as that of HOT updates, which PostgreSQL neither keeps nor shows for an index.
inline void count_verified(Relation index, size_t rows) {
  if (pgstat_should_count_relation(index))
    compat::hot_updates(*index->pgstat_info) += static_cast<PgStat_Counter>(rows);
}

inline Usage usage_of(Oid index) {
  const PgStat_StatTabEntry* counted = pgstat_fetch_stat_tabentry(index);
  if (counted == nullptr) return {};
  return {static_cast<uint64_t>(counted->numscans),
          static_cast<uint64_t>(counted->tuples_hot_updated)};
}

}  // namespace pgexact::index
