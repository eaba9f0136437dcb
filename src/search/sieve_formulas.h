// A sieve: conditions on a slot's values, which a pass tests before it reads the slot's code.
//
// A slot has a 64-bit value for each filter column, and then one for its TID. A sieve may keep too
// many slots, and never too few. Every device compiles this header.
#pragma once

#include "util/portable.h"

PGEXACT_BEGIN_NAMESPACE

// Every value of a slot that has no row. No step keeps it, except by chance.
PGEXACT_CONSTANT uint64_t no_value = 0;

// Steps run in order, on a stack. A slot is kept if all that remains on the stack is true.
enum {
  sieve_ranges,  // the value lies within any pair of words, ends included
  sieve_bits,    // it has all the bits of any word
  sieve_set,     // it may be in a hashed set of words, whose number is a power of 2
  sieve_rows,    // its TID may be listed: see may_be_listed()
  sieve_both,    // of the top two results
  sieve_either
};

PGEXACT_STRUCT(SieveStep) {
  uint32_t kind;
  uint32_t column;
  uint32_t first;  // of its words
  uint32_t count;
};

// On a device, values lie by group of 128 slots, then by column.
PGEXACT_PORTABLE uint64_t value_place(uint64_t slot, uint64_t column, uint64_t columns) {
  return (slot / 128 * columns + column) * 128 + slot % 128;
}

PGEXACT_PORTABLE uint64_t set_hash(uint64_t value) {
  return (value ^ value >> 32) * 0x9e3779b97f4a7c15UL;
}
PGEXACT_PORTABLE uint32_t set_word(uint64_t hash, uint32_t count) {
  return PGEXACT_CAST(uint32_t, (hash >> 32) * count >> 32);
}
PGEXACT_PORTABLE uint64_t set_bits(uint64_t hash) {
  return 1UL << (hash >> 26 & 63) | 1UL << (hash >> 32 & 63) | 1UL << (hash >> 38 & 63);
}

// The first word is a TID whose block and position stand for all later ones too. The others have a
// bit for each position of each block up to those, and start again from the first when they run
// out.
PGEXACT_PORTABLE uint64_t listed_bit(uint64_t last, uint32_t count, uint64_t tid) {
  const uint64_t block = tid < last ? tid >> 16 : last >> 16;
  const uint64_t position = (tid & 0xffff) < (last & 0xffff) ? tid & 0xffff : last & 0xffff;
  return 64 + ((block * ((last & 0xffff) + 1) + position) & (64UL * (count - 1) - 1));
}

PGEXACT_PORTABLE bool may_be_listed(PGEXACT_GLOBAL const uint64_t* words, uint32_t count,
                                    uint64_t tid) {
  const uint64_t bit = listed_bit(words[0], count, tid);
  return (words[bit / 64] >> bit % 64 & 1) != 0;
}

// For a step that tests a value. `words` starts at the step's first.
PGEXACT_PORTABLE bool step_keeps(SieveStep step, PGEXACT_GLOBAL const uint64_t* words,
                                 uint64_t value) {
  if (step.kind == sieve_rows) return may_be_listed(words, step.count, value);
  if (step.kind == sieve_set) {
    const uint64_t hash = set_hash(value);
    return (set_bits(hash) & ~words[set_word(hash, step.count)]) == 0;
  }
  bool kept = false;
  for (uint32_t i = 0; i < step.count; i += step.kind == sieve_ranges ? 2 : 1) {
    kept |= step.kind == sieve_ranges ? words[i] <= value && value <= words[i + 1]
                                      : (words[i] & ~value) == 0;
  }
  return kept;
}

// For a GPU. `packed` is the output of pack_sieves(), and a slot's values are `stride` apart.
PGEXACT_PORTABLE bool sieve_keeps(PGEXACT_GLOBAL const uint64_t* packed, uint32_t query,
                                  PGEXACT_GLOBAL const uint64_t* values, uint64_t stride) {
  const uint64_t count = packed[query] >> 32;
  PGEXACT_GLOBAL const uint64_t* steps = packed + (packed[query] & 0xffffffffU);
  uint64_t failed = 0;  // the stack, with its top in bit 0
  for (uint64_t i = 0; i < 2 * count; i += 2) {
    const SieveStep step = {
        PGEXACT_CAST(uint32_t, steps[i]), PGEXACT_CAST(uint32_t, steps[i] >> 32),
        PGEXACT_CAST(uint32_t, steps[i + 1]), PGEXACT_CAST(uint32_t, steps[i + 1] >> 32)};
    if (step.kind == sieve_both) {
      failed = failed >> 1 | (failed & 1);
    } else if (step.kind == sieve_either) {
      failed = failed >> 1 & (failed | ~1UL);
    } else {
      failed =
          failed << 1 |
          (step_keeps(step, steps + 2 * count + step.first, values[step.column * stride]) ? 0 : 1);
    }
  }
  return failed == 0;
}

PGEXACT_END_NAMESPACE
