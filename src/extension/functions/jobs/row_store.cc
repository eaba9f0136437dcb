#include "extension/functions/jobs/row_store.h"

#include "extension/offload/settings.h"

extern "C" {
#include <commands/tablespace.h>
}

namespace pgexact {
namespace {

// Rows go to the file in pieces that are still in the core's cache.
constexpr size_t piece_bytes = size_t{256} << 10;

void write_file(File file, off_t offset, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  pg([&] {
    auto* data = reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data()));
    const auto size = static_cast<int>(bytes.size());
    errno = ENOSPC;  // the likely cause of a short write, which sets none
    if (FileWrite(file, data, size, offset, WAIT_EVENT_BUFFILE_WRITE) != size) {
      ereport(ERROR, errcode_for_file_access(),
              errmsg("could not write to file \"%s\": %m", FilePathName(file)));
    }
  });
}

void read_file(File file, off_t offset, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  pg([&] {
    const auto size = static_cast<int>(bytes.size());
    errno = EIO;
    if (FileRead(file, reinterpret_cast<char*>(bytes.data()), size, offset,
                 WAIT_EVENT_BUFFILE_READ) != size) {
      ereport(ERROR, errcode_for_file_access(),
              errmsg("could not read file \"%s\": %m", FilePathName(file)));
    }
  });
}

}  // namespace

size_t batch_memory() { return static_cast<size_t>(settings::batch_memory_kb) * 1024; }

RowStore::RowStore(Shape shape, size_t memory_limit)
    : shape_(shape),
      tile_cells_(std::min(max_tile_rows, max_tile_bytes / shape.row_bytes())),
      last_in_memory_(memory_limit / (tile_cells_ * (shape.row_bytes() + sizeof(int64_t)))) {}

std::byte* RowStore::add(size_t cells, std::optional<int64_t> tag) {
  const size_t left = (first_tile_ + tiles_.size()) * tile_cells_ - cells_;
  if (cells > left) {
    if (left > 0) std::fill_n(extend(left), left * shape_.row_bytes(), std::byte{});
    add_tile();
  }
  if (shape_.element == Element::sparse) first_cells_.push_back(cells_);
  ++size_;
  if (tag) tiles_.back().tags.push_back(*tag);
  return extend(cells);
}

void RowStore::add_tile() {
  if (first_tile_ + tiles_.size() <= last_in_memory_) {
    tiles_.push_back({spare_ ? *std::exchange(spare_, {}) : RowBuffer(shape_, tile_cells_), {}});
    return;
  }
  tiles_.push_back({RowBuffer(shape_, 0), {}});
  if (unwritten_) return;
  unwritten_.emplace(shape_, piece_bytes / shape_.row_bytes() + shape_.most_cells());
  file_ = pg([] {
    PrepareTempTablespaces();
    return OpenTemporaryFile(false);
  });
}

std::byte* RowStore::extend(size_t cells) {
  cells_ += cells;
  if (!unwritten_) return tiles_.back().values.extend(cells);
  if (unwritten_->size() * shape_.row_bytes() > piece_bytes) flush();
  return unwritten_->extend(cells);
}

void RowStore::flush() {
  const std::span bytes(unwritten_->rows().data, unwritten_->size() * shape_.row_bytes());
  write_file(file_, static_cast<off_t>(written_bytes_), bytes);
  written_bytes_ += bytes.size();
  unwritten_->clear();
}

// That start before it.
size_t RowStore::rows_before(size_t cell) const {
  if (shape_.element != Element::sparse) return std::min(cell, size_);
  return static_cast<size_t>(std::ranges::lower_bound(first_cells_, cell) - first_cells_.begin());
}

size_t RowStore::rows_within(size_t first, size_t cells) const {
  if (cells_from(first) <= cells) return size_ - first;
  return std::max<size_t>(1, rows_before(cell_of(first) + cells + 1) - 1 - first);
}

TaggedRows RowStore::read(Range rows, const Landing& landing) {
  const size_t first = cell_of(rows.first);
  const size_t number = first / tile_cells_;
  const Range in_tile{number * tile_cells_, tile_cells_};
  const Tile& tile = tiles_[number - first_tile_];
  const size_t count = std::min(rows.count, rows_before(in_tile.end()) - rows.first);
  const size_t* cells = first_cells_.empty() ? nullptr : &first_cells_[rows.first];
  std::span tags(tile.tags);
  if (!tags.empty()) tags = tags.subspan(rows.first - rows_before(in_tile.first), count);
  const auto bytes_of = [&](size_t some_cells) { return some_cells * shape_.row_bytes(); };
  if (number <= last_in_memory_)
    return {{tile.values.rows().data + bytes_of(first - in_tile.first), count, shape_, cells},
            tags};

  const size_t length = std::min(cell_of(rows.first + count), in_tile.end()) - first;
  std::byte* values = landing ? landing() : nullptr;
  if (values == nullptr) {
    if (!spare_) spare_.emplace(shape_, tile_cells_);
    spare_->clear();
    values = spare_->extend(length);
  }
  flush();
  const size_t offset = bytes_of(first - (last_in_memory_ + 1) * tile_cells_);
  read_file(file_, static_cast<off_t>(offset), {values, bytes_of(length)});
  return {{values, count, shape_, cells}, tags};
}

void RowStore::release_before(size_t row) {
  for (; first_tile_ < cell_of(row) / tile_cells_; ++first_tile_) {
    spare_ = std::move(tiles_.front().values);
    spare_->clear();
    tiles_.pop_front();
  }
}

void RowStore::close() {
  if (file_ >= 0) pg([&] { FileClose(std::exchange(file_, -1)); });
}

}  // namespace pgexact
