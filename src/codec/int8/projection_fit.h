// Chooses a job's projection by trying it on a sample. The choice affects no answer.
#pragma once

#include "codec/int8/projection.h"

namespace pgexact {

// With fewer, the products are a small part of a pair's cost. With more, the axes take too long.
inline constexpr size_t least_projected_dims = 256;
inline constexpr size_t most_projected_dims = 2048;

inline constexpr size_t projection_sample_rows = 4096;  // of both sides together
inline constexpr size_t projection_trial_queries = 64;

// Costs are in screenings of a pair on all its dimensions.
struct ProjectionTrial {
  Rows queries;                     // the first few are tried against the rows
  std::span<const double> cutoffs;  // of those few
  Rows rows;
  double matching_share;  // of the pairs, at most
  double verify_cost;     // of a pair that survives
  double dimension_cost;  // for each pair, of rotating the job's vectors onto one more axis
};

// About how many float32 multiplications a fit takes.
double projection_fit_work(size_t dims);

// What screening a pair costs on `kept` of the dimensions.
double screening_cost(size_t kept, size_t dims);

// Empty if none would clearly pay.
std::optional<Projection> fit_projection(const Centre& centre, const ProjectionTrial& trial,
                                         const Crew& crew);

}  // namespace pgexact
