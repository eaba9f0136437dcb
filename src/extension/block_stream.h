// Pins consecutive blocks of a relation, and has them read ahead of time: by a read stream where
// PostgreSQL has them, or else by prefetch hints once a block has missed the cache.
#pragma once

#include "extension/boundary.h"

extern "C" {
#include <executor/instrument.h>
#include <storage/bufmgr.h>
#ifdef PGEXACT_HAS_READ_STREAMS
#include <storage/read_stream.h>
#endif
}

namespace pgexact {

// Call close() at the end; after an error, the abort does.
class BlockStream {
 public:
  // With `ring`, blocks that are not cached go through a few buffers and evict nothing else.
  BlockStream(Relation relation, BlockNumber first, BlockNumber count, bool ring)
      : relation_(relation), next_(first), announced_(first), end_(first + count) {
    pg([&] {
      if (ring) strategy_ = GetAccessStrategy(BAS_BULKREAD);
#ifdef PGEXACT_HAS_READ_STREAMS
      if (count > 2) {
        stream_ = read_stream_begin_relation(READ_STREAM_SEQUENTIAL, strategy_, relation,
                                             MAIN_FORKNUM, announce, this, 0);
      }
#endif
    });
  }
  BlockStream(const BlockStream&) = delete;
  BlockStream& operator=(const BlockStream&) = delete;

  Buffer next() {
    return pg([&] {
#ifdef PGEXACT_HAS_READ_STREAMS
      if (stream_ != nullptr) return read_stream_next_buffer(stream_, nullptr);
#endif
      const int64 reads = pgBufferUsage.shared_blks_read;
      const Buffer buffer =
          ReadBufferExtended(relation_, MAIN_FORKNUM, next_++, RBM_NORMAL, strategy_);
      if (pgBufferUsage.shared_blks_read != reads) {
        const BlockNumber until = next_ + std::min(hint_distance, end_ - next_);
        for (announced_ = std::max(announced_, next_); announced_ < until; ++announced_) {
          PrefetchBuffer(relation_, MAIN_FORKNUM, announced_);
        }
      }
      return buffer;
    });
  }

  void close() {
    pg([&] {
#ifdef PGEXACT_HAS_READ_STREAMS
      if (stream_ != nullptr) read_stream_end(stream_);
#endif
      FreeAccessStrategy(strategy_);
    });
  }

 private:
  static constexpr BlockNumber hint_distance = 64;

#ifdef PGEXACT_HAS_READ_STREAMS
  static BlockNumber announce(ReadStream* /*stream*/, void* self, void* /*per_buffer*/) {
    auto& blocks = *static_cast<BlockStream*>(self);
    return blocks.announced_ < blocks.end_ ? blocks.announced_++ : InvalidBlockNumber;
  }

  ReadStream* stream_ = nullptr;
#endif
  Relation relation_;
  BlockNumber next_;
  BlockNumber announced_;
  BlockNumber end_;
  BufferAccessStrategy strategy_ = nullptr;
};

}  // namespace pgexact
