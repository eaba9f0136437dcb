// Tiles kept in a temporary file, for a join whose queries take more than one block.
// The file counts against temp_file_limit, and an abort removes it.
#pragma once

#include <functional>
#include <vector>

#include "core/job.h"
#include "extension/boundary.h"

extern "C" {
#include <storage/fd.h>
}

namespace pgexact {

// Rows and their tags.
struct TileBuffer {
  TileBuffer(Shape shape, size_t capacity) : values(shape, capacity) {}

  TaggedRows view() const { return {values.rows(), tags}; }
  void clear() {
    values.clear();
    tags.clear();
  }

  RowBuffer values;
  std::vector<int64_t> tags;
};

class TileSpool {
 public:
  void add(const TaggedRows& tile);

  size_t size() const { return tiles_.size(); }
  void read(size_t index, TileBuffer& into);

  // Removes the file.
  void close();

 private:
  struct Entry {
    off_t offset;
    size_t rows;
    size_t tags;
  };

  void write(std::span<const std::byte> bytes);
  void read(off_t offset, std::span<std::byte> bytes) const;

  File file_ = -1;
  off_t end_ = 0;
  std::vector<Entry> tiles_;
};

}  // namespace pgexact
