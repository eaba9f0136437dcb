// Large host allocations, and the budgets that limit memory of any kind. A Budget only counts: it
// allocates nothing, and never exceeds its limit. Failures throw std::bad_alloc or a subclass.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

namespace pgexact {

inline constexpr size_t huge_page_bytes = size_t{2} << 20;

// Aligned to a cache line; large blocks ask for huge pages. Release with std::free.
void* allocate_host(size_t bytes);

// An uninitialised array of a trivial type.
template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(size_t count) : data_(static_cast<T*>(allocate_host(count * sizeof(T)))) {}

  T* data() const { return data_.get(); }
  T& operator[](size_t i) const { return data_.get()[i]; }

 private:
  struct Free {
    void operator()(T* data) const { std::free(data); }
  };
  std::unique_ptr<T, Free> data_;
};

// For a container that may grow large.
template <class T>
struct HostAllocator {
  using value_type = T;

  T* allocate(size_t count) { return static_cast<T*>(allocate_host(count * sizeof(T))); }
  void deallocate(T* data, size_t /*count*/) { std::free(data); }
  bool operator==(const HostAllocator&) const = default;
};

struct OutOfDeviceMemory : std::bad_alloc {
  const char* what() const noexcept override { return "out of device memory"; }
};

// A byte count with a limit. Thread-safe.
class Budget {
 public:
  // Bytes taken from a budget, which must outlive it.
  class Share {
   public:
    Share() = default;
    Share(Share&& other) noexcept { *this = std::move(other); }
    Share& operator=(Share&& other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Share() {
      if (budget_ != nullptr) budget_->used_ -= bytes_;
    }

    explicit operator bool() const { return budget_ != nullptr; }
    size_t bytes() const { return bytes_; }
    // Moves so many of its bytes, at most all, to a new share.
    Share split(size_t bytes) {
      Share part;
      part.budget_ = budget_;
      bytes_ -= part.bytes_ = bytes;
      return part;
    }

   private:
    friend class Budget;
    Budget* budget_ = nullptr;
    size_t bytes_ = 0;
  };

  explicit Budget(size_t limit) : limit_(limit) {}

  Share try_take(size_t bytes);  // empty past the limit
  Share take(size_t bytes);      // throws OutOfDeviceMemory past the limit
  // Raises a share of this budget, or an empty one, to so many bytes. Throws as take() does.
  void raise(Share& share, size_t bytes);

  size_t used() const { return used_; }
  size_t limit() const { return limit_; }

 private:
  const size_t limit_;
  std::atomic<size_t> used_{0};
};

}  // namespace pgexact
