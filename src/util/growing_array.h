// An array that grows without copying its elements, by moving their pages.
//
// Growing takes little time whatever the size, and needs no room for the old and the new at once.
// New elements are zero, and take no memory until they are written. Failures throw std::bad_alloc.
#pragma once

#include <cstddef>

namespace pgexact {

class GrowingMemory {
 public:
  GrowingMemory() = default;
  ~GrowingMemory();
  GrowingMemory(const GrowingMemory&) = delete;
  GrowingMemory& operator=(const GrowingMemory&) = delete;

  // To at least this size. The address may change.
  void grow(size_t bytes);
  void* address() const { return address_; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

// For a trivial type.
template <class T>
class GrowingArray {
 public:
  void grow(size_t count) { memory_.grow(count * sizeof(T)); }
  T* data() const { return static_cast<T*>(memory_.address()); }
  T& operator[](size_t i) const { return data()[i]; }

 private:
  GrowingMemory memory_;
};

}  // namespace pgexact
