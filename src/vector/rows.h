// Views of vectors, and a buffer that collects them. Vector and Rows own nothing, and check no
// index. A RowBuffer never reallocates, so its views stay valid as it fills.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

#include "util/memory.h"
#include "util/range.h"
#include "vector/sparse.h"

namespace pgexact {

inline constexpr size_t max_dims = 16000;
inline constexpr size_t max_bits = 64000;

// Bits lie in the order of a bytea's, and zeros pad them to whole 64-bit words.
enum class Element : uint32_t { float32, float64, bit, sparse };

constexpr bool is_dense(Element element) { return element <= Element::float64; }

// Calls `function` with `data`, which is dense, as a pointer to float or to double.
template <class Function>
decltype(auto) with_elements(Element element, const void* data, Function&& function) {
  if (element == Element::float32) return function(static_cast<const float*>(data));
  return function(static_cast<const double*>(data));
}

struct Shape {
  Element element;
  size_t dims;

  // The size of a cell. A sparse row takes as many cells as it needs, and any other row one.
  size_t row_bytes() const {
    if (is_dense(element)) return dims * (element == Element::float32 ? 4 : 8);
    return element == Element::bit ? divide_up(dims, 64) * 8 : sparse_cell_bytes;
  }
  size_t most_cells() const {
    return element == Element::sparse ? divide_up(sparse_bytes(max_nonzeros), row_bytes()) : 1;
  }
};

struct Vector {
  const void* data;
  Shape shape;

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(data), shape.element == Element::sparse
                                                     ? sparse_bytes(sparse_at(data).count)
                                                     : shape.row_bytes()};
  }
  size_t cells() const {
    return shape.element == Element::sparse ? divide_up(bytes().size(), shape.row_bytes()) : 1;
  }

  // These two are for dense vectors.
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

// Vectors stored in consecutive cells.
struct Rows {
  const std::byte* data = nullptr;
  size_t count = 0;
  Shape shape{};
  const size_t* cells = nullptr;  // of several sparse rows: each one's first, from any origin

  static Rows of(const Vector& one) {
    return {static_cast<const std::byte*>(one.data), 1, one.shape};
  }

  size_t cell_of(size_t row) const { return cells == nullptr ? row : cells[row] - cells[0]; }
  size_t all_cells() const {
    return count == 0 ? 0 : cell_of(count - 1) + (*this)[count - 1].cells();
  }

  Vector operator[](size_t row) const { return {data + cell_of(row) * shape.row_bytes(), shape}; }
  Rows slice(Range range) const {
    return {data + cell_of(range.first) * shape.row_bytes(), range.count, shape,
            cells == nullptr ? nullptr : cells + range.first};
  }
  std::span<const std::byte> bytes() const { return {data, all_cells() * shape.row_bytes()}; }
};

// Holds up to `capacity` rows of one cell each. Memory is touched only as rows arrive.
class RowBuffer {
 public:
  RowBuffer(Shape shape, size_t capacity)
      : shape_(shape), capacity_(capacity), data_(capacity * shape.row_bytes()) {}

  // Makes room for `count` rows and returns where they go. Throws std::length_error if it has none.
  std::byte* extend(size_t count) {
    if (count > capacity_ - count_) throw std::length_error("too many rows");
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
