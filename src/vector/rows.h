// Views of vectors, and a buffer that collects them. Vector and Rows own nothing. No index or
// capacity is checked. A RowBuffer never reallocates, so its views stay valid as it fills.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "util/memory.h"
#include "util/range.h"

namespace pgexact {

inline constexpr size_t max_dims = 16000;

enum class Element : uint32_t { float32, float64 };

// Calls `function` with `data` as a pointer to float or to double.
template <class Function>
decltype(auto) with_elements(Element element, const void* data, Function&& function) {
  if (element == Element::float32) return function(static_cast<const float*>(data));
  return function(static_cast<const double*>(data));
}

struct Shape {
  Element element;
  size_t dims;

  size_t row_bytes() const { return dims * (element == Element::float32 ? 4 : 8); }
};

struct Vector {
  const void* data;
  Shape shape;

  template <class T>
  void copy_to(T* out) const {
    with_elements(shape.element, data, [&](const auto* from) {
      std::transform(from, from + shape.dims, out, [](auto x) { return static_cast<T>(x); });
    });
  }

  void store_as(Element element, void* out) const {
    if (element == Element::float32) {
      copy_to(static_cast<float*>(out));
    } else {
      copy_to(static_cast<double*>(out));
    }
  }
};

// Vectors stored back to back.
struct Rows {
  const std::byte* data = nullptr;
  size_t count = 0;
  Shape shape{};

  static Rows of(const Vector& one) {
    return {static_cast<const std::byte*>(one.data), 1, one.shape};
  }

  Vector operator[](size_t row) const { return {data + row * shape.row_bytes(), shape}; }
  Rows slice(Range range) const {
    return {data + range.first * shape.row_bytes(), range.count, shape};
  }
  std::span<const std::byte> bytes() const { return {data, count * shape.row_bytes()}; }
};

// Holds up to `capacity` rows. Memory is touched only as rows arrive.
class RowBuffer {
 public:
  RowBuffer(Shape shape, size_t capacity)
      : shape_(shape), capacity_(capacity), data_(capacity * shape.row_bytes()) {}

  // Makes room for `count` rows and returns where they go.
  std::byte* extend(size_t count) {
    count_ += count;
    return data_.data() + (count_ - count) * shape_.row_bytes();
  }
  void clear() { count_ = 0; }

  bool full() const { return count_ == capacity_; }
  size_t size() const { return count_; }
  Rows rows() const { return {data_.data(), count_, shape_}; }

 private:
  Shape shape_;
  size_t capacity_;
  size_t count_ = 0;
  Array<std::byte> data_;
};

}  // namespace pgexact
