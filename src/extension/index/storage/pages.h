// An index's pages in PostgreSQL's buffers: reading, locking and changing them.
//
// Lock order: a writer locks the metapage first and holds it to the end; a reader holds one lock
// at a time. docs/index-locking.md has the reasons.
#pragma once

#include <array>
#include <vector>

#include "extension/pg/boundary.h"
#include "format/v1/pages.h"

extern "C" {
#include <access/generic_xlog.h>
#include <storage/bufmgr.h>
#include <utils/rel.h>
}

namespace pgexact::index {

static_assert(BLCKSZ == format::page_bytes, "pgexact needs PostgreSQL's default block size");

[[noreturn]] void throw_damaged(Relation index, const format::DamagedPage& damage);

// entry(), for work on one index: names it if a page is damaged.
template <class Function>
auto index_entry(Relation index, Function&& function) {
  return entry([&] {
    try {
      return function();
    } catch (const format::DamagedPage& damage) {
      throw_damaged(index, damage);
    }
  });
}

format::Tid stored_tid(const ItemPointerData& tid);
ItemPointerData heap_tid(const format::Tid& tid, uint32_t found_in_block);

// A pinned and locked page. Release it by hand: after an error, the abort does.
class Locked {
 public:
  // `mode` is BUFFER_LOCK_SHARE or BUFFER_LOCK_EXCLUSIVE.
  Locked(Relation index, uint32_t block, int mode, BufferAccessStrategy strategy = nullptr);
  // Takes over a pin.
  Locked(Buffer pinned, uint32_t block, int mode);
  // A block at or past the metapage's end, exclusively. The caller holds the metapage likewise.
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

// Raises 72000 if VACUUM may have freed the slot of a row that an expired snapshot sees.
void check_snapshot_age(Relation index, Snapshot snapshot);

Centre read_centre(Relation index, const format::Meta& meta, size_t segment);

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

// Makes a blank page whose every byte is data.
void clear_page(void* page);

// Notes a change to a code page in both pages, for the worker's copy.
void count_change(format::MetaBody& meta, const format::Page& code_page);

}  // namespace pgexact::index
