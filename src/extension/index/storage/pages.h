// An index's pages in PostgreSQL's buffers: reading, locking and changing them. Only this folder
// uses it; other code goes through the reader, the writers and the sweep.
//
// Lock order: a writer locks the metapage first and holds it to the end; a reader holds one lock
// at a time. docs/internals/index-locking.md has the reasons.
#pragma once

#include <optional>
#include <vector>

#include "extension/index/storage/damage.h"
#include "format/changes.h"

extern "C" {
#include <storage/bufmgr.h>
#include <utils/rel.h>
}

namespace pgexact::index {

static_assert(BLCKSZ == format::page_bytes, "pgexact needs PostgreSQL's default block size");

// A pinned and locked page. Call release(); the destructor does not, and an abort does.
class Locked {
 public:
  // `mode` is BUFFER_LOCK_SHARE or BUFFER_LOCK_EXCLUSIVE.
  Locked(Relation index, uint32_t block, int mode, BufferAccessStrategy strategy = nullptr);
  // Takes over a pin.
  Locked(Buffer pinned, uint32_t block, int mode);
  // It may tell whether it had to wait.
  static Locked metapage(Relation index, int mode, bool* waited = nullptr);
  // Locks a block at or past Meta::blocks exclusively, extending the file if need be. The caller
  // holds the metapage's exclusive lock.
  static Locked unused(Relation index, uint32_t block);

  // Locks a block of the file exclusively, and clears it without reading it.
  static Locked cleared(Relation index, uint32_t block);

  Buffer buffer() const { return buffer_; }
  format::Page page() const { return {BufferGetPage(buffer_), block_}; }
  void release() const { UnlockReleaseBuffer(buffer_); }

 private:
  Locked(uint32_t block, Buffer locked) : buffer_(locked), block_(block) {}

  Buffer buffer_;
  uint32_t block_;
};

// Makes the file at least so long.
void extend_to(Relation index, uint32_t blocks);
// Keeps some blocks ready in buffers past those in use, so that writers need not wait for one of
// them to extend the file. The caller holds no page's lock.
void extend_ahead(Relation index, uint32_t blocks_in_use);

// Raises 0A000 for another format version.
format::MetaBody& checked_meta(Relation index, const Locked& metapage);
format::Meta read_meta(Relation index);

// The share of a code page's slots that are free. Empty for a list page, or any other block that is
// no code page. It holds no lock when it throws DamagedPage.
std::optional<double> free_share_of(Relation index, const format::Meta& meta, uint32_t block,
                                    BufferAccessStrategy strategy = nullptr);

// The heap TIDs in a list page that have this reason. Returns the next list block, or 0.
uint32_t read_list(Relation index, uint32_t block, format::Uncoded reason,
                   std::vector<ItemPointerData>& out);

// Sets one slot's values in a filter page.
void set_filter_values(const format::Page& page, const format::Layout& layout, size_t row,
                       std::span<const uint64_t> values);

}  // namespace pgexact::index
