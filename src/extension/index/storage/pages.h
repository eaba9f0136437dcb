// An index's pages in PostgreSQL's buffers: reading, locking and changing them. Only this folder
// uses it; other code goes through index_reader.h, writers.h and sweep.h.
//
// Lock order: a writer locks the metapage first and holds it to the end; a reader holds one lock
// at a time. docs/index-locking.md has the reasons.
#pragma once

#include <array>
#include <vector>

#include "extension/index/storage/damage.h"

extern "C" {
#include <access/generic_xlog.h>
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
  // Locks a block at or past Meta::blocks exclusively, extending the file if need be. The caller
  // holds the metapage's exclusive lock.
  static Locked unused(Relation index, uint32_t block, BufferAccessStrategy strategy);

  Buffer buffer() const { return buffer_; }
  format::Page page() const { return {BufferGetPage(buffer_), block_}; }
  void release() const { UnlockReleaseBuffer(buffer_); }

 private:
  Buffer buffer_;
  uint32_t block_;
};

// Raises 0A000 for another format version.
format::MetaBody& checked_meta(Relation index, const Locked& metapage);
format::Meta read_meta(Relation index);

// The heap TIDs in a list page that have this reason. Returns the next list block, or 0.
uint32_t read_list(Relation index, uint32_t block, format::Uncoded reason,
                   std::vector<ItemPointerData>& out);

// Changes up to four exclusively locked pages at once, in one WAL record.
class Edit {
 public:
  // A build is not `logged` page by page: it logs the whole index at its end.
  Edit(Relation index, bool logged);

  // These return the page to write to.
  format::Page change(const Locked& page) { return add(page, 0); }
  format::Page overwrite(const Locked& page);

  void commit();

 private:
  format::Page add(const Locked& page, int flags);

  GenericXLogState* record_ = nullptr;
  void* last_image_ = nullptr;
};

// Zeroes a page and marks it as having no free space, so that WAL keeps all of it.
void clear_page(void* page);

// Sets one slot's values in a filter page.
void set_filter_values(const format::Page& page, const format::Layout& layout, size_t row,
                       std::span<const uint64_t> values);

// Counts a change to a code page, in that page and in the metapage's ring, so that a resident index
// can catch up.
void count_change(format::MetaBody& meta, const format::Page& code_page);

}  // namespace pgexact::index
