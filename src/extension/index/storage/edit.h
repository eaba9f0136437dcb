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

// What is to change in a page, as generic_redo reads it: for each run of bytes, its offset and
// length, and then the run.
class Difference {
 public:
  void begin(Buffer buffer) {
    buffer_ = buffer;
    size_ = 0;
  }
  // The runs must not overlap, and must leave out 4 bytes of the page for each.
  void add(const void* in_page, std::span<const std::byte> bytes);
  template <class T>
  void set(const T& in_page, const std::type_identity_t<T>& value) {
    add(&in_page, std::as_bytes(std::span(&value, 1)));
  }
  // Begins with all that differs in a copy of the page.
  void find(Buffer buffer, const char* copy);

  // Changes the pages, in one WAL record.
  static void commit(Relation index, std::span<Difference> pages);

 private:
  struct Run {
    uint16_t offset;
    uint16_t length;
  };

  void apply() const;

  Buffer buffer_ = InvalidBuffer;
  uint16_t size_ = 0;
  std::array<char, BLCKSZ> bytes_;
};

// Finds the differences by itself.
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
