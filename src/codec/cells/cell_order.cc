#include "codec/cells/cell_order.h"

#include <numeric>

#include "codec/cells/cell_refinement.h"
#include "codec/int8/dots_kernel.h"

namespace pgexact {
namespace {

// Splitting goes on until a cell has no more rows than this, which makes about 256 on average.
constexpr size_t most_cell_rows = 384;
// Refining may let it grow, but only to this.
constexpr size_t most_refined_cell_rows = 2 * most_cell_rows;
// Tenants with fewer rows share a group, since each group ends in a block that is partly empty.
constexpr size_t least_group_rows = 256;
// One thread splits so many rows all the way down, in a millisecond or two.
constexpr size_t subtree_rows = 2048;
// The directory lists every tenant if they have this many rows on average.
constexpr size_t rows_per_listed_value = 8;

// Orders rows by bisecting k-means: it splits them in two, and each half again, down to single
// blocks. That takes a few hundred multiplications a row, where flat k-means takes hundreds of
// thousands, and leaves hardly more blocks alive.
class Bisection {
 public:
  // The low half of each entry is a row's number. The high half is scratch.
  Bisection(const int8_t* sketches, size_t dims, std::span<uint64_t> entries)
      : sketches_(sketches), dims_(dims), entries_(entries), starts_cell_(entries.size()) {}

  // Splits the nodes until none has more than `leaf_rows`. Returns the cells, in order: the largest
  // nodes that have no more than `cell_rows`.
  std::vector<Range> order(std::vector<Range> nodes, size_t cell_rows, size_t leaf_rows,
                           ThreadPool& pool) {
    const Range all{nodes.front().first, nodes.back().end() - nodes.front().first};
    std::ranges::fill(std::span(starts_cell_).subspan(all.first, all.count), 0);
    while (!nodes.empty()) {
      std::vector<Range> halves(2 * nodes.size());
      pool.run(nodes.size(), [&](size_t i) {
        if (nodes[i].count <= subtree_rows) return order_subtree(nodes[i], cell_rows, leaf_rows);
        std::ranges::copy(split(nodes[i]), &halves[2 * i]);
      });
      std::erase_if(halves, [](Range half) { return half.count == 0; });
      nodes = std::move(halves);
    }
    std::vector<Range> cells;
    for (size_t i = all.first; i < all.end(); ++i) {
      if (starts_cell_[i] != 0) cells.push_back({i, 0});
      ++cells.back().count;
    }
    return cells;
  }

  void store_mean(Range node, int8_t* out) const {
    Total total;
    for (size_t i = node.first; i < node.end(); ++i) total.add(sketch_of(i), dims_);
    for (size_t dim = 0; dim < dims_; ++dim) out[dim] = static_cast<int8_t>(total.mean(dim));
  }

 private:
  static constexpr size_t most_samples = 256;

  struct Total {
    std::array<int32_t, stage_dims> sums{};
    int32_t count = 0;

    void add(const int8_t* sketch, size_t dims) {
      for (size_t dim = 0; dim < dims; ++dim) sums[dim] += sketch[dim];
      ++count;
    }
    float mean(size_t dim) const {
      return static_cast<float>(sums[dim]) / static_cast<float>(count);
    }
  };

  // Separates the sketches whose product with `normal` is over `level` from the others.
  struct Plane {
    simd::SplitQuery normal;
    float level;
  };

  const int8_t* sketch_of(size_t entry) const {
    return sketches_ + static_cast<uint32_t>(entries_[entry]) * dims_;
  }

  void order_subtree(Range root, size_t cell_rows, size_t leaf_rows) {
    std::vector<std::pair<Range, bool>> nodes{{root, false}};
    while (!nodes.empty()) {
      const auto [node, is_inside_cell] = nodes.back();
      nodes.pop_back();
      const bool is_small = node.count <= cell_rows;
      if (is_small && !is_inside_cell) starts_cell_[node.first] = 1;
      if (node.count <= leaf_rows) continue;
      for (const Range half : split(node)) nodes.emplace_back(half, is_small);
    }
  }

  // The plane halfway between the mean of some sketches and the mean of the others.
  Plane plane_between(const Total& some, const Total& all) const {
    constexpr float scale = 64;
    Total others = all;
    others.count -= some.count;
    std::array<int16_t, stage_dims> normal{};
    float level = 0;
    for (size_t dim = 0; dim < dims_; ++dim) {
      others.sums[dim] -= some.sums[dim];
      normal[dim] = static_cast<int16_t>(scale * (some.mean(dim) - others.mean(dim)));
      level += static_cast<float>(normal[dim]) * (some.mean(dim) + others.mean(dim)) / 2;
    }
    return {simd::SplitQuery(std::span(normal).first(dims_)), level};
  }

  // A few rounds of 2-means on a sample, from one row against the rest.
  Plane fit_plane(Range node) const {
    constexpr size_t rounds = 3;
    const size_t count = std::min(node.count, most_samples);
    std::array<int8_t, most_samples * stage_dims> sample;
    Total all;
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(sketch_of(node.first + i * node.count / count), dims_, &sample[i * dims_]);
      all.add(&sample[i * dims_], dims_);
    }
    Total first;
    first.add(sample.data(), dims_);
    Plane plane = plane_between(first, all);
    std::array<int32_t, most_samples> products;
    for (size_t round = 0; round < rounds; ++round) {
      simd::code_dots(plane.normal, sample.data(), count, sample.data(), products.data());
      // The first plane would cut off little but its own row, so it is moved to the mean.
      if (round == 0) {
        plane.level =
            std::accumulate(products.begin(), products.begin() + count, 0.F,
                            [](float sum, int32_t one) { return sum + static_cast<float>(one); }) /
            static_cast<float>(count);
      }
      Total over;
      for (size_t i = 0; i < count; ++i) {
        if (static_cast<float>(products[i]) > plane.level) over.add(&sample[i * dims_], dims_);
      }
      if (over.count == 0 || over.count == all.count) break;
      plane = plane_between(over, all);
    }
    return plane;
  }

  // The first half is a whole number of blocks, and neither is much under a quarter of the node.
  std::array<Range, 2> split(Range node) {
    constexpr size_t ahead = 16;
    const Plane plane = fit_plane(node);
    size_t under = 0;
    for (size_t i = node.first; i < node.end(); ++i) {
      int32_t product = 0;
      simd::code_dots(plane.normal, sketch_of(i), 1, sketch_of(std::min(i + ahead, node.end() - 1)),
                      &product);
      under += static_cast<float>(product) > plane.level ? 0 : 1;
      entries_[i] = uint64_t{static_cast<uint32_t>(product) ^ 0x80000000U} << 32 |
                    static_cast<uint32_t>(entries_[i]);
    }
    under = std::clamp(under, node.count / 4, node.count / 4 * 3);
    under = block_lanes * std::clamp<size_t>((under + block_lanes / 2) / block_lanes, 1,
                                             (node.count - 1) / block_lanes);
    const std::span own = entries_.subspan(node.first, node.count);
    std::ranges::nth_element(own, own.begin() + static_cast<ptrdiff_t>(under));
    return {{{node.first, under}, {node.first + under, node.count - under}}};
  }

  const int8_t* sketches_;
  size_t dims_;
  std::span<uint64_t> entries_;
  std::vector<uint8_t> starts_cell_;  // by entry
};

// Sorts the entries by tenant, and fills in the directory's values and each group's. Returns each
// group's entries.
std::vector<Range> group_tenants(std::span<const uint64_t> tenants, std::span<uint64_t> entries,
                                 CellDirectory& directory) {
  const auto tenant_of = [&](uint64_t row) { return tenants[row]; };
  if (!std::ranges::is_sorted(tenants)) std::ranges::sort(entries, {}, tenant_of);
  size_t distinct = 1;
  for (size_t i = 1; i < entries.size(); ++i)
    distinct += tenant_of(entries[i]) != tenant_of(entries[i - 1]) ? 1 : 0;
  directory.has_every_value = distinct <= divide_up(entries.size(), rows_per_listed_value);

  std::vector<Range> groups;
  for (size_t first = 0, end = 0; first < entries.size(); first = end) {
    const uint64_t tenant = tenant_of(entries[first]);
    while (end < entries.size() && tenant_of(entries[end]) == tenant) ++end;
    if (groups.empty() || std::max(groups.back().count, end - first) >= least_group_rows) {
      groups.push_back({first, 0});
      directory.groups.push_back({{directory.values.size(), 0}, {}, {}, 0});
    }
    groups.back().count += end - first;
    Range& values = directory.groups.back().values;
    if (directory.has_every_value || values.count < 2) {
      directory.values.emplace_back();
      ++values.count;
    }
    directory.values.back() = tenant;
  }
  return groups;
}

}  // namespace

Range CellDirectory::cells_in(Range blocks) const {
  const auto cell_at = [&](size_t block) {
    return static_cast<size_t>(std::ranges::lower_bound(cell_starts, block) - cell_starts.begin());
  };
  return {cell_at(blocks.first), cell_at(blocks.end()) - cell_at(blocks.first)};
}

void CellDirectory::multiply_centres(Range cells, std::span<const int16_t> sketch,
                                     std::vector<int32_t>& products) const {
  constexpr size_t prefetched_bytes = 2048;
  const int8_t* first = &centres[cells.first * sketch.size()];
  products.resize(cells.count);
  simd::code_dots(simd::SplitQuery(sketch), first, cells.count, first + prefetched_bytes,
                  products.data());
}

size_t CellDirectory::bytes() const {
  return std::span(values).size_bytes() + std::span(groups).size_bytes() +
         std::span(cell_starts).size_bytes() + centres.size();
}

CellOrder order_rows(const int8_t* sketches, size_t dims, std::span<const uint64_t> tenants,
                     ThreadPool& pool) {
  CellOrder order{{}, std::vector<uint32_t>(tenants.size())};
  CellDirectory& directory = order.directory;
  std::vector<uint64_t> entries(tenants.size());
  std::iota(entries.begin(), entries.end(), 0);
  const std::vector<Range> groups = group_tenants(tenants, entries, directory);
  Bisection bisection(sketches, dims, entries);
  const std::vector<Range> rough = bisection.order(groups, most_cell_rows, most_cell_rows, pool);
  std::vector<Range> cells;  // of entries
  auto next = rough.begin();
  for (const Range group : groups) {
    const auto end = std::ranges::lower_bound(next, rough.end(), group.end(), {}, &Range::first);
    std::vector<Range> own(std::exchange(next, end), end);
    if (group.count >= least_refined_rows)
      own = refine_cells(sketches, dims, entries, std::move(own), pool);
    cells.insert(cells.end(), own.begin(), own.end());
  }
  cells = bisection.order(std::move(cells), most_refined_cell_rows, block_lanes, pool);

  size_t lane = 0;
  for (size_t g = 0, cell = 0; g < groups.size(); ++g) {
    TenantGroup& group = directory.groups[g];
    group = {group.values, {cell, 0}, {lane / block_lanes, 0}, groups[g].count};
    for (; cell < cells.size() && cells[cell].first < groups[g].end(); ++cell) {
      directory.cell_starts.push_back(static_cast<uint32_t>(lane / block_lanes));
      for (size_t i = cells[cell].first; i < cells[cell].end(); ++i)
        order.lanes[static_cast<uint32_t>(entries[i])] = static_cast<uint32_t>(lane++);
      lane = round_up(lane, block_lanes);
    }
    group.cells.count = cell - group.cells.first;
    group.blocks.count = lane / block_lanes - group.blocks.first;
  }
  directory.cell_starts.push_back(static_cast<uint32_t>(lane / block_lanes));
  directory.centres.resize(cells.size() * dims);
  pool.run(cells.size(),
           [&](size_t i) { bisection.store_mean(cells[i], &directory.centres[i * dims]); });
  return order;
}

}  // namespace pgexact
