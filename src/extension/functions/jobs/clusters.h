// The kmeans table function: reads a source once into a RowStore, and clusters it in the worker or
// in the backend. A Cluster points into memory that lasts only for its call of `emit`.
#pragma once

#include "extension/functions/jobs/keys.h"
#include "extension/functions/jobs/source.h"
#include "jobs/kmeans.h"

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
