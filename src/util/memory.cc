#include "util/memory.h"

#include <sys/mman.h>

#include "util/range.h"

namespace pgexact {

void* allocate_host(size_t bytes) {
  const bool large = bytes >= 2 * huge_page_bytes;
  const size_t alignment = large ? huge_page_bytes : 64;
  const size_t size = round_up(std::max<size_t>(bytes, 1), alignment);
  void* data = std::aligned_alloc(alignment, size);
  if (data == nullptr) throw std::bad_alloc();
  // The first huge page stays small: most buffers that could grow large hold a few rows.
  if (large)
    madvise(static_cast<std::byte*>(data) + huge_page_bytes, size - huge_page_bytes, MADV_HUGEPAGE);
  return data;
}

Budget::Share Budget::try_take(size_t bytes) {
  Share share;
  size_t used = used_;
  do {
    if (bytes > limit_ - used) return share;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  share.budget_ = this;
  share.bytes_ = bytes;
  return share;
}

Budget::Share Budget::take(size_t bytes) {
  Share share = try_take(bytes);
  if (!share) throw OutOfDeviceMemory();
  return share;
}

void Budget::raise(Share& share, size_t bytes) {
  Share more = take(bytes - std::min(bytes, share.bytes_));
  share.budget_ = this;
  share.bytes_ += std::exchange(more.bytes_, 0);
}

}  // namespace pgexact
