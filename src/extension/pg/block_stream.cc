#include "extension/pg/block_stream.h"

#include <algorithm>

extern "C" {
#include <executor/instrument.h>
#include <utils/memutils.h>
#ifdef PGEXACT_HAS_READ_STREAMS
#include <storage/read_stream.h>
#endif
}

namespace pgexact {
namespace {

constexpr BlockNumber run_blocks = 512;
constexpr BlockNumber prefetch_blocks = 64;
constexpr BlockNumber cpu_prefetch_blocks = 3;

}  // namespace

BlockStream::BlockStream(Relation relation, BlockNumber first, BlockNumber count, bool ring)
    : relation_(relation), next_(first), end_(first + count), guesses_(relation), run_end_(first) {
  // A pass opens many streams, and a new ring would take other buffers for each.
  static BufferAccessStrategy backend_ring = nullptr;
  if (ring && backend_ring == nullptr) {
    const InContext lasting(TopMemoryContext);
    backend_ring = pg([] { return GetAccessStrategy(BAS_BULKREAD); });
  }
  if (ring) strategy_ = backend_ring;
}

Buffer BlockStream::next() {
  return pg([&] {
    Buffer buffer = next_ < run_end_ ? InvalidBuffer : pin_guess();
    if (buffer == InvalidBuffer) {
      if (next_ >= run_end_) begin_run();
      buffer = next_of_run();
      guesses_.remember(next_, buffer);
    }
    ++next_;
    return buffer;
  });
}

void BlockStream::close() {
  pg([&] {
#ifdef PGEXACT_HAS_READ_STREAMS
    if (stream_ != nullptr) read_stream_end(stream_);
#endif
  });
}

Buffer BlockStream::pin_guess() {
  if (next_ % run_blocks == 0 && BufferGuesses::lookup_is_due()) return InvalidBuffer;
  // Touches the block's second 4 kB too, so that its address is translated ahead of time.
  guesses_.prefetch(next_ + cpu_prefetch_blocks, BLCKSZ / 2);
  return guesses_.pin(next_);
}

void BlockStream::begin_run() {
  announced_ = next_;
  run_end_ = next_ + std::min(run_blocks, end_ - next_);
#ifdef PGEXACT_HAS_READ_STREAMS
  if (stream_ != nullptr) {
    read_stream_reset(stream_);
  } else if (run_end_ - next_ > 2) {
    const auto announce = [](ReadStream* /*stream*/, void* self, void* /*per_buffer*/) {
      auto& blocks = *static_cast<BlockStream*>(self);
      return blocks.announced_ < blocks.run_end_ ? blocks.announced_++ : InvalidBlockNumber;
    };
    stream_ = read_stream_begin_relation(READ_STREAM_SEQUENTIAL, strategy_, relation_, MAIN_FORKNUM,
                                         announce, this, 0);
  }
#endif
}

Buffer BlockStream::next_of_run() {
#ifdef PGEXACT_HAS_READ_STREAMS
  if (stream_ != nullptr) return read_stream_next_buffer(stream_, nullptr);
#endif
  const int64 reads = pgBufferUsage.shared_blks_read;
  const Buffer buffer = ReadBufferExtended(relation_, MAIN_FORKNUM, next_, RBM_NORMAL, strategy_);
  if (pgBufferUsage.shared_blks_read != reads) {
    const BlockNumber until = next_ + std::min(prefetch_blocks, end_ - next_);
    for (announced_ = std::max(announced_, next_ + 1); announced_ < until; ++announced_) {
      PrefetchBuffer(relation_, MAIN_FORKNUM, announced_);
    }
  }
  return buffer;
}

}  // namespace pgexact
