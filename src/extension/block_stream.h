// Pins consecutive blocks of a relation, quickly if they are cached and with read-ahead if not.
//
// Looking a block up in the buffer table misses the CPU's caches several times, and takes as long
// as scanning it. So the buffer in which each block was last seen is remembered, and tried first.
// Other blocks come through a read stream where PostgreSQL has them, or else with prefetch hints.
#pragma once

#include <atomic>
#include <span>

#include "extension/boundary.h"

extern "C" {
#include <storage/bufmgr.h>
}

struct ReadStream;

namespace pgexact {

// Call close() at the end; after an error, the abort does.
class BlockStream {
 public:
  // With `ring`, blocks that are not cached go through a few buffers and evict nothing else.
  BlockStream(Relation relation, BlockNumber first, BlockNumber count, bool ring);
  BlockStream(const BlockStream&) = delete;
  BlockStream& operator=(const BlockStream&) = delete;

  Buffer next();
  void close();

 private:
  std::atomic<Buffer>& guess(BlockNumber block) const;
  Buffer pin_guess();
  void begin_run();
  Buffer next_of_run();

  Relation relation_;
  BlockNumber next_;
  BlockNumber end_;
  std::span<std::atomic<Buffer>> guesses_;
  size_t guess_offset_;
  BufferAccessStrategy strategy_ = nullptr;

  // A run is the blocks up to `run_end_`, which are looked up in the usual way.
  BlockNumber run_end_;
  BlockNumber announced_ = 0;
  ReadStream* stream_ = nullptr;
};

}  // namespace pgexact
