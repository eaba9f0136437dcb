// k-means over a source's rows.
#pragma once

#include "core/kmeans.h"
#include "extension/jobs/keys.h"
#include "extension/jobs/source.h"

namespace pgexact {

struct Cluster {
  Vector centre;
  double inertia;
  std::span<Datum> members;  // in input order
};

// Emits the clusters in order; none if there is no row. Raises 22023 if there are fewer than k.
void find_clusters(Source& source, const KeyType& key_type, const KmeansOptions& options,
                   const std::function<void(const Cluster&)>& emit);

}  // namespace pgexact
