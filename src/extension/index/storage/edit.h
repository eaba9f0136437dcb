// Changes up to four exclusively locked pages at once, in one WAL record.
//
// The record is one of PostgreSQL's generic ones, so recovery needs no library. GenericXLogFinish
// would make the same, but compares pages byte by byte, which takes most of an insert's time.
#pragma once

#include <array>

#include "extension/index/storage/pages.h"

extern "C" {
#include <access/generic_xlog.h>
}

namespace pgexact::index {

class Edit {
 public:
  explicit Edit(Relation index) : index_(index) {}

  // These return a copy of the page to write to. The page is unchanged until commit().
  format::Page change(const Locked& page);
  // For a block that is not in use yet, which it empties at once.
  format::Page overwrite(const Locked& page);

  // Later changes go into another record.
  void commit();

 private:
  struct Copy {
    Buffer buffer;
    alignas(64) std::array<char, BLCKSZ> bytes;
  };

  char* copy_of(const Locked& page);

  Relation index_;
  size_t count_ = 0;
  std::array<Copy, MAX_GENERIC_XLOG_PAGES> copies_;
};

// Zeroes a page and marks it as having no free space, so that WAL keeps all of it.
void clear_page(void* page);

// Marks a page that was written in place as dirty, and puts all of it in the WAL.
void log_page(Relation index, const Locked& page, ForkNumber fork = MAIN_FORKNUM);

}  // namespace pgexact::index
