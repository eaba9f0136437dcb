// Pins consecutive blocks of a relation, quickly if they are cached and with read-ahead if not.
//
// A block is first tried in the buffer where it was last seen. Other blocks come through a read
// stream where PostgreSQL has them, or else with prefetch hints. The caller releases each pin, and
// calls close() at the end; after an error, the abort does both.
#pragma once

#include "extension/pg/buffer_guesses.h"

struct ReadStream;

namespace pgexact {

class BlockStream {
 public:
  // With `ring`, blocks that are not cached go through a few buffers and evict nothing else.
  BlockStream(Relation relation, BlockNumber first, BlockNumber count, bool ring);
  BlockStream(const BlockStream&) = delete;
  BlockStream& operator=(const BlockStream&) = delete;

  Buffer next();
  void close();

 private:
  Buffer pin_guess();
  void begin_run();
  Buffer next_of_run();

  Relation relation_;
  BlockNumber next_;
  BlockNumber end_;
  BufferGuesses guesses_;
  BufferAccessStrategy strategy_ = nullptr;

  // A run is the blocks up to `run_end_`, which are looked up in the usual way.
  BlockNumber run_end_;
  BlockNumber announced_ = 0;
  ReadStream* stream_ = nullptr;
};

}  // namespace pgexact
