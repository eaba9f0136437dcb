// Joins patterns, which are the queries, with the rows that have all their bits. Other pairs are
// never given, whatever the cutoff.
#include <bit>
#include <cstring>

#include "codec/bits/subset_kernel.h"
#include "device/cpu/cpu_block.h"

namespace pgexact {
namespace {

using simd::RowBitmap;
using simd::strip_rows;

uint64_t word_of(const Vector& string, size_t number) {
  uint64_t word = 0;
  std::memcpy(&word, &string.bytes()[number * sizeof word], sizeof word);
  return word;
}

template <class Use>
void for_each_bit(uint64_t word, size_t first, Use use) {
  for (; word != 0; word &= word - 1) use(first + static_cast<size_t>(std::countr_zero(word)));
}

class PatternBlock final : public CpuBlock {
 public:
  PatternBlock(const BlockSpec& spec, Budget& memory)
      : CpuBlock(spec.shape),
        share_(memory.take(spec.cells * spec.shape.row_bytes())),
        strings_(spec.shape, spec.cells) {}

  void write(size_t first, const Rows& rows, const Coding* /*coding*/,
             std::span<CodeStats> /*out*/) override {
    strings_.clear();
    std::ranges::copy(rows.bytes(),
                      strings_.extend(first + rows.count) + first * shape().row_bytes());
  }
  size_t match(const PairPart& /*part*/, std::vector<Match>& /*out*/) const override { return 0; }

  Vector operator[](size_t pattern) const { return strings_.rows()[pattern]; }

 private:
  Budget::Share share_;
  RowBuffer strings_;
};

class FlagBlock final : public CpuBlock {
 public:
  FlagBlock(const BlockSpec& spec, Budget& memory)
      : CpuBlock(spec.shape),
        bits_(spec.shape.row_bytes() * 8),
        share_(memory.take(round_up(spec.cells, strip_rows) * spec.shape.row_bytes())),
        strips_(divide_up(spec.cells, strip_rows) * bits_) {}

  void write(size_t first, const Rows& rows, const Coding* /*coding*/,
             std::span<CodeStats> /*out*/) override {
    const Range added{first, rows.count};
    for (size_t strip = first / strip_rows; strip * strip_rows < added.end(); ++strip) {
      const Range own = added.within({strip * strip_rows, strip_rows});
      for (size_t word = 0; word < bits_ / 64; ++word) {
        const std::span<RowBitmap, 64> block(&strips_[strip * bits_ + word * 64], 64);
        if (own.first % strip_rows != 0) {
          simd::transpose_bits(block);
        } else if (own.count < strip_rows) {
          std::ranges::fill(block, RowBitmap{});
        }
        for (size_t row = own.first; row < own.end(); ++row)
          block[row % 64][row % strip_rows / 64] = word_of(rows[row - first], word);
        simd::transpose_bits(block);
      }
    }
  }

  size_t match(const PairPart& part, std::vector<Match>& out) const override {
    std::vector<uint32_t> wanted;
    RowBitmap found;
    for (size_t query = part.queries.first; query < part.queries.end(); ++query) {
      wanted.clear();
      for (size_t first = 0; first < bits_; first += 64) {
        for_each_bit(word_of(part.query_block<PatternBlock>()[query], first / 64), first,
                     [&](size_t bit) { wanted.push_back(static_cast<uint32_t>(bit)); });
      }
      for (size_t strip = part.rows.first / strip_rows; strip * strip_rows < part.rows.end();
           ++strip) {
        if (!simd::rows_with_all(&strips_[strip * bits_], wanted, found)) continue;
        for (size_t i = 0; i < found.size(); ++i) {
          for_each_bit(found[i], strip * strip_rows + i * 64, [&](size_t row) {
            if (row >= part.rows.first && row < part.rows.end()) part.offer(query, row, 0, out);
          });
        }
      }
    }
    return part.queries.count * part.rows.count;
  }

 private:
  size_t bits_;
  Budget::Share share_;
  Array<RowBitmap> strips_;
};

}  // namespace

std::unique_ptr<CpuBlock> make_pattern_block(const BlockSpec& spec, Budget& memory) {
  if (spec.side == Side::queries) return std::make_unique<PatternBlock>(spec, memory);
  return std::make_unique<FlagBlock>(spec, memory);
}

}  // namespace pgexact
