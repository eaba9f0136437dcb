// Joins sparse vectors: float32 sums by dimension screen the pairs, and float64 verifies the rest.
#include "codec/sparse/query_group.h"
#include "codec/sparse/sparse_codec.h"
#include "device/cpu/cpu_block.h"

namespace pgexact {
namespace {

using simd::sparse_group;

class SparseBlock final : public CpuBlock {
 public:
  SparseBlock(const BlockSpec& spec, Budget& memory, ThreadPool& pool)
      : CpuBlock(spec.shape),
        spec_(spec),
        pool_(pool),
        // Queries take some four times their own size in groups.
        share_(memory.take(spec.cells * spec.shape.row_bytes() *
                           (spec.side == Side::queries ? 5 : 1))),
        cells_(spec.cells),
        values_(spec.cells * spec.shape.row_bytes()) {}

  void write(size_t first, const Rows& rows, const Coding* /*coding*/,
             std::span<CodeStats> /*out*/) override {
    std::ranges::copy(rows.bytes(), &values_[cells_.place(first, rows)[0] * shape().row_bytes()]);
    sizes_.resize(first);
    for (size_t i = 0; i < rows.count; ++i)
      sizes_.push_back(screened_size(spec_.metric, sparse_at(rows[i].data)));
    if (spec_.side != Side::queries) return;
    const size_t kept = first / sparse_group;
    groups_.resize(divide_up(sizes_.size(), sparse_group));
    pool_.run(groups_.size() - kept, [&](size_t i) {
      groups_[kept + i].emplace(
          all().slice(Range{(kept + i) * sparse_group, sparse_group}.within({0, sizes_.size()})));
    });
  }

  size_t match(const PairPart& part, std::vector<Match>& out) const override {
    size_t verified = 0;
    for (size_t first = part.queries.first / sparse_group * sparse_group;
         first < part.queries.end(); first += sparse_group) {
      verified += match_group(part, first, out);
    }
    return verified;
  }

 private:
  Rows all() const { return {values_.data(), cells_.all().size(), shape(), cells_.all().data()}; }

  size_t match_group(const PairPart& part, size_t first, std::vector<Match>& out) const {
    const Metric metric = spec_.metric;
    const auto& block = part.query_block<SparseBlock>();
    const Rows queries = block.all();
    const Range own = part.queries.within({first, sparse_group});
    std::array<SparseScreen, sparse_group> screens;
    for (size_t query = own.first; query < own.end(); ++query) {
      screens[query - first] = sparse_screen(
          metric, block.sizes_[query], sparse_at(queries[query].data).count, part.cutoff(query));
    }
    QueryGroup::Sums sums;
    std::vector<simd::ColumnTerm> scratch;
    size_t verified = 0;
    for (size_t row = part.rows.first; row < part.rows.end(); ++row) {
      const Vector vector = all()[row];
      const double size = sizes_[row];
      block.groups_[first / sparse_group]->multiply(metric, sparse_at(vector.data), sums, scratch);
      for (size_t i = own.first - first; i < own.end() - first; ++i) {
        if (!may_overlap_enough(screens[i], size, sums[i])) [[likely]]
          continue;
        part.offer(first + i, row, job_distance(metric, queries[first + i], vector), out);
        ++verified;
      }
    }
    return verified;
  }

  BlockSpec spec_;
  ThreadPool& pool_;
  Budget::Share share_;
  SparseCells cells_;
  Array<std::byte> values_;
  std::vector<double> sizes_;
  std::vector<std::optional<QueryGroup>> groups_;
};

}  // namespace

std::unique_ptr<CpuBlock> make_sparse_block(const BlockSpec& spec, Budget& memory,
                                            ThreadPool& pool) {
  return std::make_unique<SparseBlock>(spec, memory, pool);
}

}  // namespace pgexact
