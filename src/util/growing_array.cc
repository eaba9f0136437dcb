#include "util/growing_array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "util/memory.h"
#include "util/range.h"

namespace pgexact {
namespace {

// Both are multiples of a page.
void* map_aligned(size_t size, size_t alignment) {
  void* area =
      mmap(nullptr, size + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(area);
  const size_t before = round_up(address, alignment) - address;
  std::byte* start = static_cast<std::byte*>(area) + before;
  if (before > 0) munmap(area, before);
  munmap(start + size, alignment - before);
  return start;
}

}  // namespace

GrowingMemory::~GrowingMemory() {
  if (address_ != nullptr) munmap(address_, size_);
}

void GrowingMemory::grow(size_t bytes) {
  if (bytes <= size_) return;
  const bool large = bytes >= 2 * huge_page_bytes;
  const size_t alignment = large ? huge_page_bytes : static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t size = round_up(bytes, alignment);
  // The new place is chosen here, since a huge page that moves to an unaligned one is split.
  void* place = map_aligned(size, alignment);
  // A move that fails may have unmapped the new place already, so it is not unmapped again.
  if (size_ > 0 && mremap(address_, size_, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) != place)
    throw std::bad_alloc();
  if (large) madvise(place, size, MADV_HUGEPAGE);
  address_ = place;
  size_ = size;
}

}  // namespace pgexact
