#include "search/sieve.h"

#include <array>
#include <bit>
#include <functional>
#include <numeric>

namespace pgexact {
namespace {

bool has_valid_count(const SieveStep& step) {
  switch (step.kind) {
    case sieve_ranges:
      return step.count <= max_tried_words && step.count % 2 == 0;
    case sieve_bits:
      return step.count <= max_tried_words;
    case sieve_set:
      return std::has_single_bit(step.count);
    case sieve_rows:
      return std::has_single_bit(step.count - 1);
    default:
      return false;
  }
}

// Runs the steps of a valid sieve on results of any type. `all` is that of a sieve with no steps.
template <class Result, class Test, class Both, class Either>
Result run_steps(const Sieve& sieve, Result all, const Test& test, const Both& both,
                 const Either& either) {
  std::array<Result, max_sieve_steps> stack;
  size_t depth = 0;
  for (const SieveStep& step : sieve.steps) {
    if (step.kind == sieve_both || step.kind == sieve_either) {
      const Result top = stack[--depth];
      stack[depth - 1] =
          step.kind == sieve_both ? both(stack[depth - 1], top) : either(stack[depth - 1], top);
    } else {
      stack[depth++] = test(step, sieve.words.subspan(step.first, step.count));
    }
  }
  return std::accumulate(stack.begin(), stack.begin() + depth, all, both);
}

}  // namespace

Kept Sieve::keeps(size_t column, uint64_t least, uint64_t most) const {
  const auto test = [&](const SieveStep& step, std::span<const uint64_t> own) {
    if (step.column != column) return Kept::some;
    if (least == most) return step_keeps(step, own.data(), least) ? Kept::all : Kept::none;
    if (step.kind != sieve_ranges) return Kept::some;
    Kept kept = Kept::none;
    for (size_t i = 0; i < own.size(); i += 2) {
      if (own[i] <= least && most <= own[i + 1]) return Kept::all;
      if (own[i] <= most && least <= own[i + 1]) kept = Kept::some;
    }
    return kept;
  };
  return run_steps(*this, Kept::all, test, std::ranges::min, std::ranges::max);
}

uint64_t Sieve::keeps(const ValueTable& table, std::span<const uint32_t> slots) const {
  constexpr size_t stride = 64;
  std::array<uint64_t, (max_filter_columns + 1) * stride> gathered;
  uint32_t done = 0;  // a bit for each column
  for (const SieveStep& step : steps) {
    if (step.kind == sieve_both || step.kind == sieve_either || (done >> step.column & 1) != 0)
      continue;
    done |= 1U << step.column;
    for (size_t i = 0; i < slots.size(); ++i)
      gathered[step.column * stride + i] = table.at(slots[i], step.column);
  }
  return simd::sift(*this, {gathered.data(), stride, slots.size()});
}

uint32_t Sieve::equality_columns() const {
  const auto test = [](const SieveStep& step, std::span<const uint64_t> own) {
    bool is_list = step.kind == sieve_set || step.kind == sieve_ranges;
    for (size_t i = 0; step.kind == sieve_ranges && i < own.size(); i += 2)
      is_list = is_list && own[i] == own[i + 1];
    return is_list ? 1U << step.column : 0U;
  };
  return run_steps(*this, 0U, test, std::bit_or(), std::bit_and());
}

bool Sieve::is_valid(size_t columns) const {
  size_t depth = 0;
  for (const SieveStep& step : steps) {
    if (step.kind == sieve_both || step.kind == sieve_either) {
      if (depth-- < 2) return false;
    } else {
      ++depth;
      if (!has_valid_count(step) || step.column >= columns ||
          size_t{step.first} + step.count > words.size()) {
        return false;
      }
    }
  }
  return steps.size() <= max_sieve_steps;
}

bool SieveMaker::operator==(const SieveMaker& other) const {
  return words == other.words &&
         std::ranges::equal(std::as_bytes(std::span(steps)), std::as_bytes(std::span(other.steps)));
}

void SieveMaker::add(uint32_t kind, size_t column, std::span<const uint64_t> own) {
  steps.push_back({kind, static_cast<uint32_t>(column), static_cast<uint32_t>(words.size()),
                   static_cast<uint32_t>(own.size())});
  words.insert(words.end(), own.begin(), own.end());
}

size_t SieveMaker::set_words(size_t values) {
  return std::min(std::bit_ceil(4 * values), max_set_words);
}

void SieveMaker::add_set(size_t column, std::span<const uint64_t> values) {
  std::vector<uint64_t> table(set_words(values.size()));
  for (const uint64_t value : values) {
    table[set_word(set_hash(value), static_cast<uint32_t>(table.size()))] |=
        set_bits(set_hash(value));
  }
  add(sieve_set, column, table);
}

void SieveMaker::append(const SieveMaker& other) {
  for (const SieveStep& step : other.steps) {
    add(step.kind, step.column, std::span(other.words).subspan(step.first, step.count));
  }
}

RowList::RowList(size_t last_block, size_t last_position)
    : words_(1 + std::min(std::bit_ceil(divide_up((last_block + 2) * (last_position + 2), 64)),
                          max_listed_words)) {
  words_[0] = (last_block + 1) << 16 | (last_position + 1);
}

void RowList::add(const Tid& tid) {
  for (uint64_t i = 0; i < (tid.used() ? 1 : (words_[0] & 0xffff) + 1); ++i) {
    const uint64_t bit =
        listed_bit(words_[0], static_cast<uint32_t>(words_.size()), value_of(tid) + i);
    words_[bit / 64] |= uint64_t{1} << bit % 64;
  }
}

}  // namespace pgexact
