#include "extension/index/storage/edit.h"

#include <cstring>

extern "C" {
#include <access/xloginsert.h>
}

namespace pgexact::index {
namespace {

// What differs between two versions of a page, as generic_redo reads it: for each run of bytes,
// its offset and length, and then the run.
class Difference {
 public:
  void find(const char* before, const char* after) {
    constexpr size_t word = 8;
    const auto differ = [&](size_t at, size_t bytes) {
      return std::memcmp(before + at, after + at, bytes) != 0;
    };
    for (size_t at = sizeof(PageXLogRecPtr); at < BLCKSZ; at += word) {
      while (at % stride == 0 && at + stride < BLCKSZ && !differ(at, stride)) at += stride;
      const size_t first = at;
      while (at < BLCKSZ && differ(at, word)) at += word;
      if (at == first) continue;
      const Run run{static_cast<uint16_t>(first), static_cast<uint16_t>(at - first)};
      std::memcpy(&bytes_[size_], &run, sizeof run);
      std::memcpy(&bytes_[size_ + sizeof run], after + first, run.length);
      size_ += sizeof run + run.length;
    }
  }

  void apply(char* page) const {
    for (size_t at = 0; at < size_;) {
      Run run{};
      std::memcpy(&run, &bytes_[at], sizeof run);
      std::memcpy(page + run.offset, &bytes_[at + sizeof run], run.length);
      at += sizeof run + run.length;
    }
  }

  void log(uint8 page, Buffer buffer) {
    XLogRegisterBuffer(page, buffer, REGBUF_STANDARD);
    XLogRegisterBufData(page, bytes_.data(), size_);
  }

 private:
  struct Run {
    uint16_t offset;
    uint16_t length;
  };
  static constexpr size_t stride = 256;

  // Before each run is a word that is left out, which is longer than the run's header.
  std::array<char, BLCKSZ> bytes_;
  uint16_t size_ = 0;
};

}  // namespace

char* Edit::copy_of(const Locked& page) {
  for (Copy& copy : std::span(copies_).first(count_)) {
    if (copy.buffer == page.buffer()) return copy.bytes.data();
  }
  Copy& copy = copies_.at(count_++);
  copy.buffer = page.buffer();
  std::memcpy(copy.bytes.data(), BufferGetPage(copy.buffer), BLCKSZ);
  return copy.bytes.data();
}

format::Page Edit::change(const Locked& page) { return {copy_of(page), page.page().block()}; }

// Recovery needs an image of a new page. That of an empty one is only its header.
format::Page Edit::overwrite(const Locked& page) {
  PageInit(BufferGetPage(page.buffer()), BLCKSZ, 0);
  log_page(index_, page);
  clear_page(copy_of(page));
  return change(page);
}

void Edit::commit() {
  std::array<Difference, MAX_GENERIC_XLOG_PAGES> differences;
  for (size_t i = 0; i < count_; ++i)
    differences[i].find(BufferGetPage(copies_[i].buffer), copies_[i].bytes.data());
  pg([&] {
    START_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
    for (size_t i = 0; i < count_; ++i) {
      differences[i].apply(BufferGetPage(copies_[i].buffer));
      MarkBufferDirty(copies_[i].buffer);
    }
    if (RelationNeedsWAL(index_)) {
      XLogBeginInsert();
      for (size_t i = 0; i < count_; ++i)
        differences[i].log(static_cast<uint8>(i), copies_[i].buffer);
      const XLogRecPtr position = XLogInsert(RM_GENERIC_ID, 0);
      for (size_t i = 0; i < count_; ++i) PageSetLSN(BufferGetPage(copies_[i].buffer), position);
    }
    END_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
  });
  count_ = 0;
}

void clear_page(void* page) {
  PageInit(static_cast<::Page>(page), BLCKSZ, 0);
  // WAL leaves out what lies between pd_lower and pd_upper.
  static_cast<PageHeader>(page)->pd_lower = BLCKSZ;
}

void log_page(Relation index, const Locked& page, ForkNumber fork) {
  pg([&] {
    START_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
    MarkBufferDirty(page.buffer());
    if (fork == INIT_FORKNUM || RelationNeedsWAL(index)) log_newpage_buffer(page.buffer(), true);
    END_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
  });
}

}  // namespace pgexact::index
