// Decides whether an index's next rows deserve a new centre, from the codes of its latest rows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codec/int8/formulas.h"
#include "codec/int8/quantiser.h"

namespace pgexact {

// A centre centred on one vector: the only choice for an index's first row.
Centre centre_at(Metric metric, const Vector& vector);

class Recentring {
 public:
  static constexpr size_t wanted_samples = 63;

  // The centre must outlive this.
  explicit Recentring(const Centre& current) : current_(current) {}

  void add_sample(const RowCoefficients& coefficients, const int8_t* codes);

  // A centre whose bounds would be clearly tighter, if there is one. `next` is the row to come.
  std::optional<Centre> better_centre(const Vector& next) const;

 private:
  double typical_residual(const Centre& centre) const;

  const Centre& current_;
  std::vector<double> points_;  // decoded, row-major
  std::vector<double> errors_;
};

}  // namespace pgexact
