// Guaranteed bounds on a distance, from the dot product of two coded vectors.
// docs/internals/bounds.md proves each one.
#pragma once

#include "codec/int8/formulas.h"
#include "codec/int8/quantiser.h"

namespace pgexact {

// The most that an operator of this precision errs by: relative to the distance under L2, to |q||x|
// under inner product, and absolutely under cosine.
double rounding_allowance(Metric metric, Precision precision, size_t dims);

RowCoefficients row_coefficients(Metric metric, const CodeStats& row);

// Terms under which may_match() holds for every row at or under `cutoff`.
QueryCoefficients cutoff_coefficients(Metric metric, const CodeStats& query, double cutoff,
                                      double allowance);

// Terms under which candidate_for() gives each row its bound.
BoundCoefficients bound_coefficients(Metric metric, const CodeStats& query, double allowance);

// A value that the distance of a row with this bound, or with any larger one, is not below.
double distance_bound(Metric metric, float bound, double allowance);

// A value that the distance of a row with a finite bound is not above.
double greatest_distance(Metric metric, const BoundCoefficients& query, const RowCoefficients& row,
                         int32_t dot, double allowance);

// A lower bound from float32 sums, on the distance that float64 ones give. Not for L1.
double rough_bound(Metric metric, const float* a, const float* b, size_t dims);

}  // namespace pgexact
