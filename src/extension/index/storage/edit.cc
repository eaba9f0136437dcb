#include "extension/index/storage/edit.h"

#include <cstring>

extern "C" {
#include <access/xloginsert.h>
}

namespace pgexact::index {

void Difference::add(const void* in_page, std::span<const std::byte> bytes) {
  const Run run{static_cast<uint16_t>(static_cast<const char*>(in_page) - BufferGetPage(buffer_)),
                static_cast<uint16_t>(bytes.size())};
  std::memcpy(&bytes_[size_], &run, sizeof run);
  std::memcpy(&bytes_[size_ + sizeof run], bytes.data(), run.length);
  size_ += sizeof run + run.length;
}

void Difference::find(Buffer buffer, const char* copy) {
  constexpr size_t word = 8;
  constexpr size_t stride = 256;
  begin(buffer);
  const char* page = BufferGetPage(buffer);
  const auto differ = [&](size_t at, size_t bytes) {
    return std::memcmp(page + at, copy + at, bytes) != 0;
  };
  for (size_t at = sizeof(PageXLogRecPtr); at < BLCKSZ; at += word) {
    while (at % stride == 0 && at + stride < BLCKSZ && !differ(at, stride)) at += stride;
    const size_t first = at;
    while (at < BLCKSZ && differ(at, word)) at += word;
    if (at > first) add(page + first, std::as_bytes(std::span(copy + first, at - first)));
  }
}

void Difference::apply() const {
  for (size_t at = 0; at < size_;) {
    Run run{};
    std::memcpy(&run, &bytes_[at], sizeof run);
    std::memcpy(BufferGetPage(buffer_) + run.offset, &bytes_[at + sizeof run], run.length);
    at += sizeof run + run.length;
  }
  MarkBufferDirty(buffer_);
}

void Difference::commit(Relation index, std::span<Difference> pages) {
  pg([&] {
    START_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
    for (const Difference& page : pages) page.apply();
    if (RelationNeedsWAL(index)) {
      XLogBeginInsert();
      for (size_t i = 0; i < pages.size(); ++i) {
        XLogRegisterBuffer(static_cast<uint8>(i), pages[i].buffer_, REGBUF_STANDARD);
        XLogRegisterBufData(static_cast<uint8>(i), pages[i].bytes_.data(), pages[i].size_);
      }
      const XLogRecPtr position = XLogInsert(RM_GENERIC_ID, 0);
      for (const Difference& page : pages) PageSetLSN(BufferGetPage(page.buffer_), position);
    }
    END_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
  });
}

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
    differences[i].find(copies_[i].buffer, copies_[i].bytes.data());
  Difference::commit(index_, std::span(differences).first(std::exchange(count_, 0)));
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
