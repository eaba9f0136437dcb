// What the host hands to the vulkan device's shaders, which compile this header too.
//
// A member named `..._at` is where an array starts in its buffer, counted in that array's elements.
#pragma once

#include "search/candidate.h"

PGEXACT_BEGIN_NAMESPACE

// Threads of a work group: the most that every GPU allows, and the slots of a group.
PGEXACT_CONSTANT uint32_t group_threads = 128;

// Slots that a work group takes, in groups, where that is not one.
PGEXACT_CONSTANT uint32_t sifted_groups = 4;
PGEXACT_CONSTANT uint32_t short_bounded_groups = 4;
PGEXACT_CONSTANT uint32_t refined_groups = 8;

// Queries for which a thread of a merged pass reads a code once.
PGEXACT_CONSTANT uint32_t merged_queries = 4;

// A work group of a join takes so many queries, and one tile of rows.
PGEXACT_CONSTANT uint32_t screened_queries = 64;
PGEXACT_CONSTANT uint32_t tile_rows = 128;

// On tensor cores, a subgroup of so many threads multiplies matrices of this shape.
PGEXACT_CONSTANT uint32_t matrix_lanes = 32;
PGEXACT_CONSTANT uint32_t matrix_side = 16;
PGEXACT_CONSTANT uint32_t matrix_depth = 32;
PGEXACT_CONSTANT uint32_t subgroup_queries = 3 * matrix_side;
// Those of a work group there. Two subgroups share their queries.
PGEXACT_CONSTANT uint32_t matrix_queries = group_threads / (2 * matrix_lanes) * subgroup_queries;

// Sizes are in elements: of 16 bytes if `is_wide`, or else of 4. Tiling in stream.h has the layout.
PGEXACT_STRUCT(MoveArguments) {
  uint32_t inwards;
  uint32_t is_wide;
  uint32_t rows;
  uint32_t row_size;
  uint32_t piece_size;
  uint32_t tile_rows;
  uint32_t tile_pieces;
  uint32_t first_piece;
  uint32_t rows_at;  // in the host's buffer, which starts with the rows' numbers
};

// A pass's input starts with one for each query, and its output with the same once it is over.
PGEXACT_STRUCT(PassQuery) {
  Candidate from;
  Candidate limit;
  uint32_t wanted;
  uint32_t candidates_at;  // in the output
  uint32_t room;           // for candidates
  uint32_t found;
  uint32_t survived;
  uint32_t kept;
};

PGEXACT_STRUCT(PassArguments) {
  uint32_t queries;
  uint32_t ranges;
  uint32_t groups;   // of slots, from slot 0
  uint32_t chunks;   // of 16 bytes, in a row's code
  uint32_t columns;  // of values
  uint32_t is_masked;

  // In the input, by query and then by range.
  uint32_t range_queries_at;
  uint32_t codes_at;
  uint32_t query_chunks;  // of each of those codes
  uint32_t weights_at;
  uint32_t short_codes_at;

  // In the input, by query.
  uint32_t sieves_at;
  uint32_t masks_at;

  // Each query has so many words of scratch memory: a bound for each slot, then the groups' minima
  // or guesses, then its seeds.
  uint32_t scratch_words;
  uint32_t seeds_at;  // in those words

  // For short codes.
  uint32_t section_lines[3];
  uint32_t bins;

  // For documents.
  uint32_t tokens;
  uint32_t tokens_done;

  // For bit strings.
  uint32_t is_jaccard;
};

// The queries and rows are counted from the start of their segments.
PGEXACT_STRUCT(ScreenArguments) {
  uint32_t chunks;
  uint32_t tile_pieces;
  uint32_t first_query;
  uint32_t end_query;
  uint32_t first_row;
  uint32_t end_row;
  uint32_t query_origin;  // the segment's first query, in its block
  uint32_t row_origin;
  uint32_t room;  // for pairs
};

// A pair that may match, with the dot product of its codes. A shader writes it as one uvec4.
PGEXACT_STRUCT(ScreenedPair) {
  uint32_t query;
  uint32_t row;
  int32_t product;
  uint32_t padding;
};

PGEXACT_END_NAMESPACE
