#include "search/sieve.h"

#include <bit>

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

}  // namespace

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
