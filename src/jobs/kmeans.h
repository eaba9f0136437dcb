// k-means: k-means++ seeding, then Lloyd's rounds. Under cosine, centres are unit vectors.
//
// Every distance and sum is exact and in a fixed order, so the result depends only on the rows,
// their order and the seed.
#pragma once

#include <functional>

#include "jobs/job.h"

namespace pgexact {

// The rows to cluster, wherever they are. Under cosine they are unit vectors.
class Corpus {
 public:
  using Take = std::function<void(size_t row, size_t centre, double distance)>;

  virtual ~Corpus() = default;

  virtual size_t size() const = 0;
  virtual Shape shape() const = 0;
  // Lasts until the next call of any method.
  virtual Vector row(size_t index) = 0;

  // Begins a sweep over the rows: round 0 is the seeding.
  virtual void set_centres(const Rows& centres, size_t round) = 0;
  // How many rows to assign and add up before going on to the next.
  virtual size_t part_rows() const = 0;
  // Calls `take` with centres at or under a row's cutoff, in order. The lowest-numbered nearest
  // centre is among them. `take` may lower the cutoff.
  virtual void find_nearest(Range rows, std::span<const double> cutoffs, const Take& take) = 0;
  virtual void add_up(const GroupSums& request) = 0;
};

struct KmeansOptions {
  Metric metric;  // l2 or cosine
  size_t k;       // at most the rows
  size_t rounds;
  uint64_t seed;
};

// Each row belongs to the first of its nearest centres. A cluster is empty only if every row lies
// on a centre.
struct Clustering {
  RowBuffer centres;
  std::vector<uint32_t> clusters;
  std::vector<double> distances;
};

// What a row at this distance from its centre adds to the inertia.
inline double inertia_of(Metric metric, double distance) {
  return metric == Metric::l2 ? distance * distance : distance;
}

Clustering kmeans(Corpus& corpus, const KmeansOptions& options, const Pause& pause);

}  // namespace pgexact
