// Remembers the buffer in which each block of a relation was last seen.
//
// Looking a block up in the buffer table misses the CPU's caches several times, and takes as long
// as scanning it. A guess can be prefetched, and is checked when it is pinned, so a wrong one costs
// only time. Backends share the guesses without a lock.
//
// Measured gain: on 200,000 rows of 768 dimensions, a top 10 in the backend takes 1.49 times as
// long with ReadBuffer() alone.
#pragma once

#include <atomic>
#include <bit>

#include "extension/pg/boundary.h"

extern "C" {
#include <common/hashfn.h>
#include <common/pg_prng.h>
#include <pgstat.h>
#include <storage/buf_internals.h>
}

namespace pgexact {

class BufferGuesses {
 public:
  // The table of guesses, all zero at first. With the preload it is in shared memory.
  static size_t table_size() { return std::bit_ceil(2 * static_cast<size_t>(NBuffers)); }
  static inline std::span<std::atomic<Buffer>> table;

  explicit BufferGuesses(Relation relation)
      : relation_(relation),
        guesses_(table.empty() ? make_private_table() : table),
        offset_(hash_combine(MyDatabaseId, murmurhash32(compat::file_number(relation)))) {}

  void remember(BlockNumber block, Buffer buffer) const {
    std::atomic<Buffer>& guess = entry(block);
    // Storing an unchanged value would still take the cache line from other backends.
    if (buffer > 0 && guess.load(std::memory_order_relaxed) != buffer) {
      guess.store(buffer, std::memory_order_relaxed);
    }
  }

  // The guessed buffer's page, unpinned and perhaps another block's; null without a guess.
  const char* likely_page(BlockNumber block) const {
    const Buffer buffer = entry(block).load(std::memory_order_relaxed);
    return buffer > 0 ? BufferGetPage(buffer) : nullptr;
  }

  // Prefetches the guessed buffer's header, the start of its page, and the byte at `place`.
  void prefetch(BlockNumber block, size_t place) const {
    const Buffer buffer = entry(block).load(std::memory_order_relaxed);
    if (buffer <= 0) return;
    __builtin_prefetch(GetBufferDescriptor(static_cast<uint32>(buffer - 1)), 1);
    __builtin_prefetch(BufferGetPage(buffer));
    __builtin_prefetch(BufferGetPage(buffer) + place);
  }

  // A guessed pin does not count as a use of the buffer. So that it stays cached, callers look the
  // block up in the usual way when this says so.
  static bool lookup_is_due() { return pg_prng_uint32(&pg_global_prng_state) % 32 == 0; }

  // InvalidBuffer if the guess is wrong. May raise an error.
  Buffer pin(BlockNumber block) const {
    const Buffer buffer = entry(block).load(std::memory_order_relaxed);
    if (buffer <= 0 || RelationUsesLocalBuffers(relation_) ||
        !compat::pin_if_holds(relation_, block, buffer)) {
      return InvalidBuffer;
    }
    pgstat_count_buffer_read(relation_);
    pgstat_count_buffer_hit(relation_);
    return buffer;
  }

 private:
  // The table without the preload. It is never freed, and only its touched pages take memory.
  static std::span<std::atomic<Buffer>> make_private_table() {
    void* zeros = std::calloc(table_size(), sizeof(Buffer));
    if (zeros == nullptr) throw std::bad_alloc();
    return table = {static_cast<std::atomic<Buffer>*>(zeros), table_size()};
  }

  std::atomic<Buffer>& entry(BlockNumber block) const {
    return guesses_[(offset_ + block) & (guesses_.size() - 1)];
  }

  Relation relation_;
  std::span<std::atomic<Buffer>> guesses_;
  size_t offset_;
};

}  // namespace pgexact
