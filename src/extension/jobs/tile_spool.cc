#include "extension/jobs/tile_spool.h"

extern "C" {
#include <commands/tablespace.h>
}

namespace pgexact {

void TileSpool::add(const TaggedRows& tile) {
  if (file_ < 0) {
    file_ = pg([] {
      PrepareTempTablespaces();
      return OpenTemporaryFile(false);
    });
  }
  tiles_.push_back({end_, tile.rows.count, tile.tags.size()});
  write(tile.rows.bytes());
  write(std::as_bytes(tile.tags));
}

void TileSpool::read(size_t index, TileBuffer& into) {
  const Entry& entry = tiles_[index];
  into.clear();
  std::byte* values = into.values.extend(entry.rows);
  const size_t size = into.values.rows().bytes().size();
  read(entry.offset, {values, size});
  into.tags.resize(entry.tags);
  read(entry.offset + static_cast<off_t>(size), std::as_writable_bytes(std::span(into.tags)));
}

void TileSpool::close() {
  if (file_ >= 0) pg([&] { FileClose(std::exchange(file_, -1)); });
}

void TileSpool::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  pg([&] {
    auto* data = reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data()));
    const auto size = static_cast<int>(bytes.size());
    errno = ENOSPC;  // the likely cause of a short write, which sets none
    if (FileWrite(file_, data, size, end_, WAIT_EVENT_BUFFILE_WRITE) != size) {
      ereport(ERROR, errcode_for_file_access(),
              errmsg("could not write to file \"%s\": %m", FilePathName(file_)));
    }
    end_ += size;
  });
}

void TileSpool::read(off_t offset, std::span<std::byte> bytes) const {
  if (bytes.empty()) return;
  pg([&] {
    const auto size = static_cast<int>(bytes.size());
    errno = EIO;
    if (FileRead(file_, reinterpret_cast<char*>(bytes.data()), size, offset,
                 WAIT_EVENT_BUFFILE_READ) != size) {
      ereport(ERROR, errcode_for_file_access(),
              errmsg("could not read file \"%s\": %m", FilePathName(file_)));
    }
  });
}

}  // namespace pgexact
