#include "extension/functions/jobs/row_store.h"

#include "extension/offload/settings.h"

extern "C" {
#include <commands/tablespace.h>
}

namespace pgexact {
namespace {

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
      most_tiles_(memory_limit / (tile_cells_ * (shape.row_bytes() + sizeof(int64_t)))) {}

std::byte* RowStore::add(size_t cells, std::optional<int64_t> tag) {
  tagged_ = tag.has_value();
  const size_t left = (first_tile_ + tiles_.size()) * tile_cells_ - cells_;
  if (cells > left) {
    if (left > 0)
      std::fill_n(tiles_.back()->values.extend(left), left * shape_.row_bytes(), std::byte{});
    cells_ += left;
    if (tiles_.size() > most_tiles_) spill(tiles_.size() - 1);
    tiles_.push_back(empty_tile());
  }
  if (shape_.element == Element::sparse) first_cells_.push_back(cells_);
  ++size_;
  cells_ += cells;
  if (tag) tiles_.back()->tags.push_back(*tag);
  return tiles_.back()->values.extend(cells);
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

std::unique_ptr<RowStore::Tile> RowStore::empty_tile() {
  if (spare_ == nullptr) return std::make_unique<Tile>(shape_, tile_cells_);
  spare_->values.clear();
  spare_->tags.clear();
  return std::move(spare_);
}

// A store that spills releases nothing, so its tiles keep their places.
off_t RowStore::offset_of(size_t number) const {
  const size_t row_bytes = shape_.row_bytes() + (tagged_ ? sizeof(int64_t) : 0);
  return static_cast<off_t>((number - most_tiles_) * tile_cells_ * row_bytes);
}

void RowStore::spill(size_t number) {
  if (file_ < 0) {
    file_ = pg([] {
      PrepareTempTablespaces();
      return OpenTemporaryFile(false);
    });
  }
  spare_ = std::move(tiles_[number]);
  const std::span<const std::byte> values = spare_->values.rows().bytes();
  write_file(file_, offset_of(number), values);
  write_file(file_, offset_of(number) + std::ssize(values), std::as_bytes(std::span(spare_->tags)));
}

TaggedRows RowStore::read(Range rows, const Landing& landing) {
  const size_t start = cell_of(rows.first) / tile_cells_ * tile_cells_;
  const size_t number = start / tile_cells_ - first_tile_;
  const size_t count = std::min(rows.count, rows_before(start + tile_cells_) - rows.first);
  const size_t skipped_bytes = (cell_of(rows.first) - start) * shape_.row_bytes();
  const Range tags = tagged_ ? Range{rows.first - rows_before(start), count} : Range{};
  const size_t* cells = first_cells_.empty() ? nullptr : &first_cells_[rows.first];
  if (const Tile* tile = tiles_[number].get()) {
    return {{tile->values.rows().data + skipped_bytes, count, shape_, cells},
            std::span(tile->tags).subspan(tags.first, tags.count)};
  }
  spare_ = empty_tile();
  spare_->tags.resize(tags.count);
  const auto at = [&](size_t bytes) { return offset_of(number) + static_cast<off_t>(bytes); };
  const size_t length =
      std::min(cell_of(rows.first + count), start + tile_cells_) - cell_of(rows.first);
  std::byte* values = landing ? landing() : nullptr;
  if (values == nullptr) values = spare_->values.extend(length);
  read_file(file_, at(skipped_bytes), {values, length * shape_.row_bytes()});
  read_file(file_, at(tile_cells_ * shape_.row_bytes() + tags.first * sizeof(int64_t)),
            std::as_writable_bytes(std::span(spare_->tags)));
  return {{values, count, shape_, cells}, spare_->tags};
}

void RowStore::release_before(size_t row) {
  for (; file_ < 0 && first_tile_ < cell_of(row) / tile_cells_; ++first_tile_) {
    spare_ = std::move(tiles_.front());
    tiles_.pop_front();
  }
}

void RowStore::close() {
  if (file_ >= 0) pg([&] { FileClose(std::exchange(file_, -1)); });
}

}  // namespace pgexact
