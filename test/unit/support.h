// Test data, and references that share no code with what they check.
//
// The same seed gives the same rows. on_every_target() changes the whole process's SIMD dispatch
// while it runs, so tests must not run in parallel threads.
#pragma once

#if PGEXACT_CATCH2_MAJOR >= 3
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "device/device.h"

namespace pgexact::test {

inline constexpr std::array all_metrics{Metric::l2, Metric::cosine, Metric::inner_product,
                                        Metric::l1};
inline constexpr std::array coded_metrics{Metric::l2, Metric::cosine, Metric::inner_product};

// Data that strains a bound in one way each.
enum class Kind {
  gaussian,
  far_from_origin,
  dominant_dimension,
  duplicates,
  drifting,
  huge,
  tiny,
  mixed_scales,
  small_integers,
};
inline constexpr std::array all_kinds{
    Kind::gaussian,   Kind::far_from_origin, Kind::dominant_dimension,
    Kind::duplicates, Kind::drifting,        Kind::huge,
    Kind::tiny,       Kind::mixed_scales,    Kind::small_integers};

// No row is zero.
RowBuffer make_rows(Kind kind, Shape shape, size_t count, unsigned seed);

// Rows that vary mostly along the 12 dimensions from `first_axis` on, as embeddings do.
RowBuffer structured_rows(size_t count, size_t dims, size_t first_axis, unsigned seed,
                          float spread = 1);

inline std::unique_ptr<const Codec> int8_codec(Metric metric, size_t dims,
                                               Precision precision = Precision::float64) {
  return make_codec({CodecKind::int8, metric, precision, static_cast<uint32_t>(dims)});
}

inline EncodedBuffer encoded(const Codec& codec, const Centre& centre, const Rows& rows) {
  EncodedBuffer buffer(codec.row_size(), rows.count);
  codec.encode_rows(centre, rows, buffer.space());
  return buffer;
}

// Turns that are over at once. `meanwhile` runs between them.
struct ShortTurns final : Turn {
  explicit ShortTurns(std::function<void()> given) : meanwhile(std::move(given)) {}

  bool is_over() override { return true; }
  void yield() override {
    ++yields;
    meanwhile();
  }

  std::function<void()> meanwhile;
  size_t yields = 0;
};

// In long double, one element after another.
double reference_distance(Metric metric, const Vector& a, const Vector& b);

// The documented tolerance of a distance.
double tolerance(Metric metric, const Vector& a, const Vector& b);

void on_every_target(const std::function<void()>& check);

// The vulkan device as on a GPU with no integer dot product, small work groups and launches, and
// buffers of this size at most. Null, after saying that it is skipped, if there is none.
std::unique_ptr<Device> modest_vulkan_device(size_t buffer_bytes);

// The cpu device with one thread and with three; and where they work, CUDA, Vulkan in full and
// modest, and OpenCL. PGEXACT_DEVICES may list the kinds to keep to.
void on_every_device(const std::function<void(Device&)>& check);

}  // namespace pgexact::test
