// A job's rows, numbered in the order in which they came, and stored in tiles.
//
// Tiles past a memory limit go to a temporary file, which counts against temp_file_limit. Call
// close() at the end; after an error, the abort removes the file.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "extension/pg/boundary.h"
#include "jobs/job.h"

extern "C" {
#include <storage/fd.h>
}

namespace pgexact {

// pgexact.batch_memory, in bytes.
size_t batch_memory();

class RowStore {
 public:
  RowStore(Shape shape, size_t memory_limit);

  // Returns where the new row's elements go. Either every row has a tag, or none.
  std::byte* add(std::optional<int64_t> tag = {});

  size_t size() const { return size_; }
  Shape shape() const { return shape_; }
  size_t tile_rows() const { return tile_rows_; }

  // Reads from the start of `rows` up to the end of that tile at most. The result lasts until the
  // next call. Rows from the file are read into the memory that `landing` returns, if any.
  using Landing = std::function<std::byte*()>;
  TaggedRows read(Range rows, const Landing& landing = nullptr);

  // Rows before this one will not be read again.
  void release_before(size_t row);
  void close();

 private:
  struct Tile {
    Tile(Shape shape, size_t capacity) : values(shape, capacity) {}

    RowBuffer values;
    std::vector<int64_t> tags;
  };

  std::unique_ptr<Tile> empty_tile();
  void spill(size_t number);
  off_t offset_of(size_t number) const;

  Shape shape_;
  size_t tile_rows_;
  size_t most_tiles_;  // in memory, besides the one being filled
  size_t size_ = 0;
  bool tagged_ = false;
  size_t first_tile_ = 0;
  std::deque<std::unique_ptr<Tile>> tiles_;  // from first_tile_; null for one in the file
  std::unique_ptr<Tile> spare_;
  File file_ = -1;
};

}  // namespace pgexact
