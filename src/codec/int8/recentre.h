// Chooses the centres of an index's segments, from nothing but the codes of its latest rows.
#pragma once

#include "codec/codec.h"

namespace pgexact {

// A centre at one vector: the only choice for an index's first row.
Centre centre_at(Metric metric, const Vector& vector);

// Codec::better_centre() for int8 rows, which may be free or damaged.
std::optional<Centre> recentre(const Centre& current, const EncodedRows& sample,
                               const Vector& next);

// Codec::lean_together() for int8 codes.
bool codes_lean_together(std::span<const int8_t> one, std::span<const int8_t> other);

}  // namespace pgexact
