// Guaranteed bounds on a distance, from the dot product of two coded vectors.
// docs/bounds.md proves each one.
#pragma once

#include "codec/int8/formulas.h"
#include "codec/int8/quantiser.h"
#include "search/candidate.h"
#include "vector/metric.h"

namespace pgexact {

// The rounding of the function whose result a bound must stay under.
enum class Precision : uint32_t { float32, float64 };

// The most that such a function errs by: relative to the distance under L2, to |q||x| under
// inner product, and absolutely under cosine.
double rounding_allowance(Metric metric, Precision precision, size_t dims);

RowCoefficients row_coefficients(Metric metric, const CodeStats& row);

// Terms under which may_match() holds for every row at or under `cutoff`.
QueryCoefficients cutoff_coefficients(Metric metric, const CodeStats& query, double cutoff,
                                      double allowance);

// Terms under which candidate_for() gives each row its key.
BoundCoefficients bound_coefficients(Metric metric, const CodeStats& query, double allowance);

// A value that the distance of a row with this key, or with any larger one, is not below.
double distance_bound(Metric metric, float key, double allowance);

// A lower bound from float32 sums, on the distance that float64 ones give. Not for L1.
double rough_bound(Metric metric, const float* a, const float* b, size_t dims);

}  // namespace pgexact
