#include "codec/cells/cell_refinement.h"

#include <numeric>

#include "codec/int8/dots_kernel.h"

namespace pgexact {
namespace {

// On real embeddings, more rounds or neighbours save under 5% of the rows that a search visits.
constexpr size_t refining_rounds = 3;
constexpr size_t neighbour_cells = 64;
// A centre has four more bits than a sketch.
constexpr int32_t centre_unit = 16;

class Refinement {
 public:
  Refinement(const int8_t* sketches, size_t dims, std::span<uint64_t> entries,
             std::vector<Range> cells)
      : sketches_(sketches),
        dims_(dims),
        entries_(entries),
        cells_(std::move(cells)),
        centres_(cells_.size(), {simd::SplitQuery({}), 0}),
        coarse_centres_(cells_.size() * dims),
        neighbours_(cells_.size()) {}

  std::vector<Range> run(ThreadPool& pool) {
    for (size_t round = 0; round < refining_rounds; ++round) {
      pool.run(cells_.size(), [&](size_t cell) { find_centre(cell); });
      if (round == 0) pool.run(cells_.size(), [&](size_t cell) { find_neighbours(cell); });
      pool.run(cells_.size(), [&](size_t cell) { assign_rows(cell); });
      regroup();
    }
    std::erase_if(cells_, [](Range cell) { return cell.count == 0; });
    return std::move(cells_);
  }

 private:
  // The larger a sketch's product with `codes` less `half_square`, the nearer it is.
  struct Centre {
    simd::SplitQuery codes;
    int32_t half_square;
  };

  std::vector<int8_t> sketches_of(Range cell) const {
    constexpr size_t ahead = 8;
    const auto sketch_of = [&](size_t i) {
      return sketches_ + static_cast<uint32_t>(entries_[cell.first + i]) * dims_;
    };
    std::vector<int8_t> rows(cell.count * dims_);
    for (size_t i = 0; i < cell.count; ++i) {
      __builtin_prefetch(sketch_of(std::min(i + ahead, cell.count - 1)));
      std::copy_n(sketch_of(i), dims_, &rows[i * dims_]);
    }
    return rows;
  }

  // A cell that has lost all its rows keeps its last centre.
  void find_centre(size_t cell) {
    const auto count = static_cast<int64_t>(cells_[cell].count);
    if (count == 0) return;
    const std::vector<int8_t> rows = sketches_of(cells_[cell]);
    std::array<int32_t, stage_dims> sums{};
    for (const int8_t* row = rows.data(); row != rows.data() + rows.size(); row += dims_)
      std::transform(row, row + dims_, sums.begin(), sums.begin(), std::plus());
    std::array<int16_t, stage_dims> mean{};
    int32_t squares = 0;
    for (size_t dim = 0; dim < dims_; ++dim) {
      mean[dim] = static_cast<int16_t>(int64_t{centre_unit} * sums[dim] / count);
      coarse_centres_[cell * dims_ + dim] = static_cast<int8_t>(mean[dim] / centre_unit);
      squares += mean[dim] * mean[dim];
    }
    centres_[cell] = {simd::SplitQuery(std::span(mean).first(dims_)), squares / centre_unit / 2};
  }

  void find_neighbours(size_t cell) {
    std::vector<int32_t> products(cells_.size());
    simd::code_dots(centres_[cell].codes, coarse_centres_.data(), products.size(),
                    coarse_centres_.data(), products.data());
    std::vector<uint32_t> order(cells_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto end = order.begin() + std::min<ptrdiff_t>(neighbour_cells, std::ssize(order));
    std::ranges::partial_sort(order, end, {}, [&](uint32_t other) {
      return centres_[other].half_square - products[other];
    });
    // Its own comes first, and so wins ties.
    neighbours_[cell] = {static_cast<uint32_t>(cell)};
    std::remove_copy(order.begin(), end, std::back_inserter(neighbours_[cell]), cell);
  }

  // Puts each row's nearest cell in the high half of its entry.
  void assign_rows(size_t cell) {
    const std::vector<int8_t> rows = sketches_of(cells_[cell]);
    const std::span own = entries_.subspan(cells_[cell].first, cells_[cell].count);
    std::vector<int32_t> products(own.size());
    std::vector<int32_t> best(own.size(), INT32_MIN);
    std::vector<uint32_t> nearest(own.size());
    for (const uint32_t other : neighbours_[cell]) {
      simd::code_dots(centres_[other].codes, rows.data(), own.size(), rows.data(), products.data());
      const int32_t half_square = centres_[other].half_square;
      for (size_t i = 0; i < own.size(); ++i) {
        nearest[i] = products[i] - half_square > best[i] ? other : nearest[i];
        best[i] = std::max(best[i], products[i] - half_square);
      }
    }
    for (size_t i = 0; i < own.size(); ++i)
      own[i] = uint64_t{nearest[i]} << 32 | static_cast<uint32_t>(own[i]);
  }

  // A counting sort of the entries by their new cells.
  void regroup() {
    const size_t first = cells_.front().first;
    const std::span all = entries_.subspan(first, cells_.back().end() - first);
    std::ranges::fill(cells_, Range{});
    for (const uint64_t entry : all) ++cells_[entry >> 32].count;
    size_t next = first;
    for (Range& cell : cells_) cell = {std::exchange(next, next + cell.count), 0};
    std::vector<uint32_t> sorted(all.size());
    for (const uint64_t entry : all) {
      Range& cell = cells_[entry >> 32];
      sorted[cell.first + cell.count++ - first] = static_cast<uint32_t>(entry);
    }
    std::ranges::copy(sorted, all.begin());
  }

  const int8_t* sketches_;
  size_t dims_;
  std::span<uint64_t> entries_;
  std::vector<Range> cells_;
  std::vector<Centre> centres_;
  std::vector<int8_t> coarse_centres_;
  std::vector<std::vector<uint32_t>> neighbours_;
};

}  // namespace

std::vector<Range> refine_cells(const int8_t* sketches, size_t dims, std::span<uint64_t> entries,
                                std::vector<Range> cells, ThreadPool& pool) {
  return Refinement(sketches, dims, entries, std::move(cells)).run(pool);
}

}  // namespace pgexact
