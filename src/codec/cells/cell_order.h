// Orders rows so that a tenant's lie together, and within a tenant, so that near rows do.
//
// The rows that survive a stage then share few blocks, and a search can begin with the nearest
// cells. The order affects no answer.
#pragma once

#include "codec/cells/stage_layout.h"

namespace pgexact {

// The rows of one large tenant, or of several small ones with consecutive values. It starts a
// block.
struct TenantGroup {
  Range values;  // of CellDirectory::values
  Range cells;
  Range blocks;
  size_t rows;
};

// Finds the blocks of a tenant, and the cells that are nearest to a query.
struct CellDirectory {
  // The tenants' values in order. If most rows have a value of their own, it has only the least and
  // the greatest of each group.
  std::vector<uint64_t> values;
  bool has_every_value = true;
  std::vector<TenantGroup> groups;
  std::vector<uint32_t> cell_starts;  // each cell's first block, and then the number of blocks
  std::vector<int8_t> centres;        // the mean of each cell's sketches

  Range blocks_of(size_t cell) const {
    return {cell_starts[cell], cell_starts[cell + 1] - cell_starts[cell]};
  }
  // The cells of some whole groups' blocks.
  Range cells_in(Range blocks) const;
  // Makes `products` those of these cells' centres with a query's sketch.
  void multiply_centres(Range cells, std::span<const int16_t> sketch,
                        std::vector<int32_t>& products) const;
  size_t bytes() const;
};

struct CellOrder {
  CellDirectory directory;
  std::vector<uint32_t> lanes;  // for each row, numbered through all the blocks
};

// The cells of a tenant with at least so many rows are refined for recall targets. A smaller one is
// searched exactly in about the time that choosing its cells would take.
inline constexpr size_t least_refined_rows = 32'768;

// What order_rows() holds for each row while it runs, besides its input.
inline constexpr size_t ordering_row_bytes = 16;

// `sketches` has `dims` bytes for each row, at most stage_dims, and `tenants` a value for each.
// There must be a row.
CellOrder order_rows(const int8_t* sketches, size_t dims, std::span<const uint64_t> tenants,
                     ThreadPool& pool);

}  // namespace pgexact
