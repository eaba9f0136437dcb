// A job's rows, numbered in the order in which they came, and stored in tiles of cells.
//
// The cells of tiles past a memory limit go to a temporary file, which counts against
// temp_file_limit. Call close() at the end; after an error, the abort removes the file.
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

  // Returns where the elements of a new row of so many cells go, until the next call. Either every
  // row has a tag, or none.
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

  // Rows before this one will not be read again. For a store with no limit.
  void release_before(size_t row);
  void close();

 private:
  struct Tile {
    RowBuffer values;  // empty if they are in the file
    std::vector<int64_t> tags;
  };

  size_t cell_of(size_t row) const {
    if (shape_.element != Element::sparse) return row;
    return row < size_ ? first_cells_[row] : cells_;
  }
  size_t rows_before(size_t cell) const;
  void add_tile();
  std::byte* extend(size_t cells);
  void flush();

  Shape shape_;
  size_t tile_cells_;
  size_t last_in_memory_;  // the number of that tile
  size_t size_ = 0;
  size_t cells_ = 0;
  std::vector<size_t> first_cells_;  // of sparse rows, none of which straddles two tiles
  size_t first_tile_ = 0;
  std::deque<Tile> tiles_;          // from first_tile_
  std::optional<RowBuffer> spare_;  // for the next tile, or for rows from the file
  File file_ = -1;
  size_t written_bytes_ = 0;
  std::optional<RowBuffer> unwritten_;
};

}  // namespace pgexact
