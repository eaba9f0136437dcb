// A job's rows, numbered in the order in which they came, and stored in tiles of cells.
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

  // Returns where the elements of a new row of so many cells go. Either every row has a tag, or
  // none.
  std::byte* add(size_t cells = 1, std::optional<int64_t> tag = {});
  void add(const Vector& row, std::optional<int64_t> tag = {}) {
    std::ranges::copy(row.bytes(), add(row.cells(), tag));
  }

  size_t size() const { return size_; }
  Shape shape() const { return shape_; }
  size_t tile_cells() const { return tile_cells_; }
  // That the rows from this one on take.
  size_t cells_from(size_t row) const { return cells_ - cell_of(row); }
  // How many rows from `first` on fit so many cells.
  size_t rows_within(size_t first, size_t cells) const;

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

  size_t cell_of(size_t row) const {
    if (shape_.element != Element::sparse) return row;
    return row < size_ ? first_cells_[row] : cells_;
  }
  size_t rows_before(size_t cell) const;
  std::unique_ptr<Tile> empty_tile();
  void spill(size_t number);
  off_t offset_of(size_t number) const;

  Shape shape_;
  size_t tile_cells_;
  size_t most_tiles_;  // in memory, besides the one being filled
  size_t size_ = 0;
  size_t cells_ = 0;
  std::vector<size_t> first_cells_;  // of sparse rows, none of which straddles two tiles
  bool tagged_ = false;
  size_t first_tile_ = 0;
  std::deque<std::unique_ptr<Tile>> tiles_;  // from first_tile_; null for one in the file
  std::unique_ptr<Tile> spare_;
  File file_ = -1;
};

}  // namespace pgexact
