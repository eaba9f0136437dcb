#include "support.h"

#include <cmath>
#include <cstdlib>
#include <iostream>
#include <random>

#include "device/cpu/cpu_device.h"
#include "simd/targets.h"
#include "worker/devices.h"

#ifdef PGEXACT_WITH_VULKAN
#include "device/vulkan/vulkan_device.h"
#endif

namespace pgexact::test {
namespace {

std::vector<double> values_of(const Vector& vector) {
  std::vector<double> values(vector.shape.dims);
  vector.copy_to(values.data());
  return values;
}

double element(Kind kind, size_t row, size_t dim, double noise) {
  switch (kind) {
    case Kind::gaussian:
      return noise;
    case Kind::far_from_origin:
      return 1e5 + noise;
    case Kind::dominant_dimension:
      return dim == 0 ? 40 + noise : noise;
    case Kind::duplicates:
      return std::sin(static_cast<double>(1 + row % 5 * 31 + dim));
    case Kind::drifting:
      return static_cast<double>(row) + noise;
    case Kind::huge:
      return 1e19 * noise;
    case Kind::tiny:
      return 1e-24 * noise;
    case Kind::mixed_scales:
      return std::pow(10.0, static_cast<double>(row * 7 % 61) - 35) * noise;
    case Kind::small_integers:
      break;
  }
  return dim == 0 ? 1 : std::round(noise);
}

// Whether PGEXACT_DEVICES, a list of kinds, has this one or is not set.
bool is_selected(const char* kind) {
  const char* selected = std::getenv("PGEXACT_DEVICES");
  return selected == nullptr || std::string_view(selected).find(kind) != std::string_view::npos;
}

std::unique_ptr<Device> open(const char* kind, const std::function<Devices()>& opener) {
  try {
    if (!is_selected(kind)) throw DeviceError("PGEXACT_DEVICES leaves it out");
    return std::move(opener().front());
  } catch (const DeviceError& error) {
    std::cout << "skipped: the " << kind << " device (" << error.what() << ")\n";
    return nullptr;
  }
}

std::unique_ptr<Device> open(const char* kind) {
  return open(kind, [&] { return open_devices({kind}).devices; });
}

}  // namespace

RowBuffer make_rows(Kind kind, Shape shape, size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  RowBuffer rows(shape, count);
  std::vector<double> values(shape.dims);
  const Vector wide{values.data(), {Element::float64, shape.dims}};
  for (size_t row = 0; row < count; ++row) {
    for (size_t dim = 0; dim < shape.dims; ++dim) {
      values[dim] = element(kind, row, dim, normal(random));
    }
    if (shape.element == Element::float32) {
      wide.copy_to(reinterpret_cast<float*>(rows.extend(1)));
    } else {
      wide.copy_to(reinterpret_cast<double*>(rows.extend(1)));
    }
  }
  return rows;
}

RowBuffer structured_rows(size_t count, size_t dims, size_t first_axis, unsigned seed,
                          float spread) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  RowBuffer rows({Element::float32, dims}, count);
  while (!rows.full()) {
    auto* values = reinterpret_cast<float*>(rows.extend(1));
    for (size_t i = 0; i < dims; ++i) {
      values[(first_axis + i) % dims] = normal(random) * (i < 12 ? spread : 0.02F);
    }
  }
  return rows;
}

double reference_distance(Metric metric, const Vector& a, const Vector& b) {
  const std::vector<double> xs = values_of(a);
  const std::vector<double> ys = values_of(b);
  long double total = 0;
  long double xx = 0;
  long double yy = 0;
  for (size_t i = 0; i < xs.size(); ++i) {
    const long double x = xs[i];
    const long double y = ys[i];
    xx += x * x;
    yy += y * y;
    if (metric == Metric::l2) {
      total += (x - y) * (x - y);
    } else {
      total += metric == Metric::l1 ? std::abs(x - y) : x * y;
    }
  }
  if (metric == Metric::l2) total = std::sqrt(total);
  if (metric == Metric::cosine) total = 1 - total / std::sqrt(xx * yy);
  return static_cast<double>(metric == Metric::inner_product ? -total : total);
}

double tolerance(Metric metric, const Vector& a, const Vector& b) {
  const double unit = static_cast<double>(a.shape.dims + 8) * 0x1p-51;
  if (metric == Metric::cosine) return unit;
  if (metric != Metric::inner_product) return unit * reference_distance(metric, a, b);
  return unit * std::sqrt(-reference_distance(metric, a, a)) *
         std::sqrt(-reference_distance(metric, b, b));
}

void on_every_target(const std::function<void()>& check) {
  const std::shared_ptr<void> restore(nullptr, [](void*) { simd::force_target(0); });
  for (const simd::Target& target : simd::targets()) {
    simd::force_target(target.id);
    INFO(target.name);
    check();
  }
}

std::unique_ptr<Device> modest_vulkan_device([[maybe_unused]] size_t buffer_bytes) {
  return open("vulkan", [&]() -> Devices {
#ifdef PGEXACT_WITH_VULKAN
    return vulkan::open_devices({{}, false, 0, 2}, size_t{1} << 30,
                                {buffer_bytes, 128, 50, false, false});
#else
    throw DeviceError("pgexact was built without Vulkan");
#endif
  });
}

void on_every_device(const std::function<void(Device&)>& check) {
  // Never destroyed: a driver may unload before static destructors run.
  static Device* const cuda = open("cuda").release();
  static Device* const vulkan = open("vulkan").release();
  static Device* const modest = modest_vulkan_device(size_t{8} << 20).release();
  static Device* const opencl = open("opencl").release();
  CpuDevice single(1);
  CpuDevice threaded(3);
  for (Device* device :
       std::initializer_list<Device*>{&single, &threaded, cuda, vulkan, modest, opencl}) {
    if (device == nullptr || !is_selected(device->kind().c_str())) continue;
    INFO(device->kind() << ": " << device->name() << (device == modest ? ", modest" : ""));
    check(*device);
  }
}

}  // namespace pgexact::test
