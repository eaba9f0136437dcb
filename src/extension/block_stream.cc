#include "extension/block_stream.h"

#include <algorithm>

#include "extension/shared_state.h"

extern "C" {
#include <common/hashfn.h>
#include <common/pg_prng.h>
#include <executor/instrument.h>
#include <storage/buf_internals.h>
#ifdef PGEXACT_HAS_READ_STREAMS
#include <storage/read_stream.h>
#endif
}

namespace pgexact {
namespace {

constexpr BlockNumber run_blocks = 512;
constexpr BlockNumber prefetch_blocks = 64;
constexpr BlockNumber cpu_prefetch_blocks = 3;
// A guessed pin does not count as a use, so one run in this many is looked up, to stay cached.
constexpr uint32 refresh_interval = 32;

}  // namespace

BlockStream::BlockStream(Relation relation, BlockNumber first, BlockNumber count, bool ring)
    : relation_(relation),
      next_(first),
      end_(first + count),
      guesses_(buffer_guesses()),
      guess_offset_(hash_combine(MyDatabaseId, murmurhash32(compat::file_number(relation)))),
      run_end_(first) {
  if (ring) strategy_ = pg([] { return GetAccessStrategy(BAS_BULKREAD); });
}

Buffer BlockStream::next() {
  return pg([&] {
    Buffer buffer = next_ < run_end_ ? InvalidBuffer : pin_guess();
    if (buffer == InvalidBuffer) {
      if (next_ >= run_end_) begin_run();
      buffer = next_of_run();
      guess(next_).store(buffer, std::memory_order_relaxed);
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
    FreeAccessStrategy(strategy_);
  });
}

std::atomic<Buffer>& BlockStream::guess(BlockNumber block) const {
  return guesses_[(guess_offset_ + block) & (guesses_.size() - 1)];
}

Buffer BlockStream::pin_guess() {
  if (RelationUsesLocalBuffers(relation_) ||
      (next_ % run_blocks == 0 && pg_prng_uint32(&pg_global_prng_state) % refresh_interval == 0)) {
    return InvalidBuffer;
  }
  const Buffer later = guess(next_ + cpu_prefetch_blocks).load(std::memory_order_relaxed);
  if (later > 0) {
    __builtin_prefetch(GetBufferDescriptor(static_cast<uint32>(later - 1)), 1);
    // One for each memory page, whose address then need not be translated at the last moment.
    for (size_t at = 0; at < BLCKSZ; at += 4096) __builtin_prefetch(BufferGetPage(later) + at);
  }
  const Buffer buffer = guess(next_).load(std::memory_order_relaxed);
  return buffer > 0 && compat::pin_if_holds(relation_, next_, buffer) ? buffer : InvalidBuffer;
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
