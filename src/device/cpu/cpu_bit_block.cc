// Joins bit strings under the Hamming and Jaccard distances.
#include <cstring>

#include "codec/bits/count_kernel.h"
#include "device/cpu/cpu_block.h"

namespace pgexact {
namespace {

using simd::bit_panel_rows;

// Queries lie one after another, and candidates in panels.
class BitBlock final : public CpuBlock {
 public:
  BitBlock(const BlockSpec& spec, Budget& memory)
      : CpuBlock(spec.shape),
        words_(spec.shape.row_bytes() / sizeof(uint64_t)),
        panel_rows_(spec.side == Side::queries ? 1 : bit_panel_rows),
        share_(memory.take(round_up(spec.cells, panel_rows_) * (8 * words_ + sizeof(BitCount)))),
        bits_(round_up(spec.cells, panel_rows_) * words_),
        counts_(spec.cells) {}

  void write(size_t first, const Rows& rows, const Coding* /*coding*/,
             std::span<CodeStats> /*out*/) override {
    for (size_t row = first; row < first + rows.count; ++row) {
      const std::span<const std::byte> given = rows[row - first].bytes();
      uint64_t* panel = &bits_[row / panel_rows_ * panel_rows_ * words_];
      if (row % panel_rows_ == 0) std::fill_n(panel, panel_rows_ * words_, 0);
      for (size_t i = 0; i < words_; ++i)
        std::memcpy(&panel[i * panel_rows_ + row % panel_rows_], &given[8 * i], 8);
      counts_[row] = simd::count_bits(given);
    }
  }

  size_t match(const PairPart& part, std::vector<Match>& out) const override {
    constexpr size_t most_panels = 128;
    const auto& queries = part.query_block<BitBlock>();
    const size_t step = std::clamp<size_t>(2 * most_panels / words_, 1, most_panels);  // fits L1
    const size_t first_panel = part.rows.first / bit_panel_rows;
    const Range panels{first_panel, divide_up(part.rows.end(), bit_panel_rows) - first_panel};
    std::array<simd::NearRow, most_panels * bit_panel_rows> near;
    for (size_t first = panels.first; first < panels.end(); first += step) {
      for (size_t query = part.queries.first; query < part.queries.end(); ++query) {
        const BitCount own = queries.counts_[query];
        const size_t count = simd::near_rows(
            {&queries.bits_[query * words_], words_}, bits_.data(),
            Range{first, step}.within(panels),
            most_differing(part.pairs.metric, own, part.cutoff(query)), near.data());
        for (const auto [row, differing] : std::span(near).first(count)) {
          if (row < part.rows.first || row >= part.rows.end()) continue;
          const uint32_t common = (own + counts_[row] - differing) / 2;
          part.offer(query, row, bit_distance(part.pairs.metric, differing, common), out);
        }
      }
    }
    return part.queries.count * part.rows.count;
  }

 private:
  // The union has at most the query's bits and those that differ.
  static uint32_t most_differing(Metric metric, BitCount query, double cutoff) {
    if (metric == Metric::jaccard)
      cutoff = cutoff < 0.9999 ? query * cutoff / (1 - cutoff) + 1 : HUGE_VAL;
    return static_cast<uint32_t>(std::fmin(std::fmax(cutoff, 0), 2 * max_bits));
  }

  size_t words_;
  size_t panel_rows_;
  Budget::Share share_;
  Array<uint64_t> bits_;
  Array<BitCount> counts_;
};

}  // namespace

std::unique_ptr<CpuBlock> make_bit_block(const BlockSpec& spec, Budget& memory) {
  return std::make_unique<BitBlock>(spec, memory);
}

}  // namespace pgexact
