// Decides whether an index's next rows deserve a new centre, from the codes of its latest rows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/quantiser.h"
#include "simd/terms.h"

namespace pgexact {

// A frame centred on one vector: the only choice for an index's first row.
Frame frame_at(Metric metric, const Vector& vector);

class Recentring {
 public:
  static constexpr size_t wanted_samples = 63;

  // The frame must outlive this.
  explicit Recentring(const Frame& current) : current_(current) {}

  void add_sample(const RowTerms& terms, const int8_t* codes);

  // A frame whose bounds would be clearly tighter, if there is one. `next` is the row to come.
  std::optional<Frame> better_frame(const Vector& next) const;

 private:
  double typical_residual(const Frame& frame) const;

  const Frame& current_;
  std::vector<double> points_;  // decoded, row-major
  std::vector<double> errors_;
};

}  // namespace pgexact
