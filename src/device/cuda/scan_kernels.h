// Launchers of the kernels that write rows into an index part and make a pass over it. A
// launcher only queues its work; Stream::finish() waits for it and reports a failure.
#pragma once

#include <cuda_runtime_api.h>

#include "codec/int8/int8_codec.h"

namespace pgexact::cuda {

// A query's int16 codes are split into a high and a low byte, so a fragment's 8 columns hold 4.
inline constexpr size_t fragment_queries = 4;
inline constexpr size_t max_pass_queries = 32;

struct PartView {
  int8_t* codes;
  RowCoefficients* coefficients;  // or the headers of another codec
  size_t dims;                    // the bytes of a code
  size_t code_dims;               // and with its padding
  uint64_t* values;
  size_t columns;
  size_t header_words;
  bool is_plain;  // or else the codes lie as tensor cores take them
  bool is_split;  // the codes are in host memory
};

enum class Direction { into_part, out_of_part };

inline constexpr size_t sifting_blocks = 256;  // for each query

struct SiftTask {
  const uint64_t* sieves;  // from pack_sieves()
  uint32_t queries;
  size_t slots;
  bool has_masks;   // to which the sieves add; or else they are undefined
  uint32_t* masks;  // by query
  uint32_t* kept;   // in pinned host memory: by query, then block
};

struct PassQuery {
  Candidate from;
  uint32_t wanted;
  uint32_t out_offset;  // in the pass's `chosen` and `out`
};

struct PassResult {
  Candidate limit;
  uint64_t count;
};

// What a pass of either kind starts from.
struct PassInput {
  PartView part;
  uint32_t queries;
  uint32_t ranges;
  uint32_t groups;  // of slots, from slot 0

  // In pinned host memory, by range, then query. All of a range's coefficients have the same slots.
  const RangeQuery* host_coefficients;
  const int16_t* host_codes;

  // In device memory.
  const uint32_t* masks;     // by query; null if none has one
  RangeQuery* coefficients;  // the first kernel copies them here

#ifdef __CUDACC__
  // The last range that starts at or before the slot, or else the first.
  __device__ unsigned range_of(uint32_t slot) const {
    unsigned range = ranges - 1;
    while (range > 0 && coefficients[range * queries].first_slot > slot) --range;
    return range;
  }
  __device__ uint32_t mask_word(unsigned query, uint32_t slot) const {
    return masks == nullptr ? 0 : masks[(size_t{query} * groups * slot_group + slot) / 32];
  }
  // Whether all of these queries leave out so many words' slots. A whole warp must call it.
  __device__ bool all_leave_out(unsigned first_query, unsigned count, uint32_t slot,
                                unsigned words) const {
    const unsigned lane = threadIdx.x % 32;
    return masks != nullptr &&
           __all_sync(0xffffffffU, mask_word(first_query + min(lane / words, count - 1),
                                             slot + lane % words * 32) == UINT32_MAX);
  }
#endif
};

// What a pass that selects each query's smallest candidates has besides.
struct SelectingPass : PassInput {
  // In pinned host memory.
  const PassQuery* host_queries = nullptr;
  PassResult* results = nullptr;
  Candidate* out = nullptr;

  PassQuery* device_queries = nullptr;
};

// A pass that bounds every slot. Its own arrays are in device memory.
struct Pass : SelectingPass {
  uint32_t width = 0;           // queries, rounded up to 4, 8, 16 or 32
  int8_t* fragments = nullptr;  // 2 × width × code_dims bytes a range
  uint32_t* bounds = nullptr;   // by query, then slot
  Candidate* minima = nullptr;  // by query, then group
  uint32_t* chosen = nullptr;   // groups
};

// A pass over int8 rows that bounds only the slots that its sieves keep. It takes no masks.
struct ListedPass : SelectingPass {
  uint32_t most_listed = 0;  // for a query; one whose sieve keeps more gets no result
  uint32_t* kept = nullptr;  // in pinned host memory: by query, the slots that its sieve kept

  // In device memory.
  const uint64_t* sieves = nullptr;  // from pack_sieves()
  int16_t* query_codes = nullptr;    // by range, then query: code_dims each
  uint32_t* counts = nullptr;        // as `kept`; they must be zero at first
  uint32_t* listed = nullptr;        // by query: most_listed slots, in any order
  Candidate* candidates = nullptr;   // of those
};

// The first words of `free` are a free slot's header.
void launch_free_slots(cudaStream_t stream, const PartView& part, Range slots, uint4 free);
// The slots and the rows are in device memory.
void launch_write(cudaStream_t stream, const PartView& part, const uint32_t* slots,
                  const EncodedRows& rows);
void launch_read(cudaStream_t stream, const PartView& part, const uint32_t* slots, size_t count,
                 const RowSpace& out);

// The slots and the values are in device memory.
void launch_move_values(cudaStream_t stream, const PartView& part, const uint32_t* slots,
                        std::span<uint64_t> plain, Direction direction);
void launch_sift(cudaStream_t stream, const PartView& part, const SiftTask& task);

// Computes every slot's bound, and every group's smallest candidate.
void launch_bounds(cudaStream_t stream, const Pass& pass);
// After launch_bounds() for some of a query's `tokens`: adds their least bounds to each document's
// entry in `sums`, which is by slot and has the first `done` tokens.
void launch_add_tokens(cudaStream_t stream, const Pass& pass, size_t done, size_t tokens,
                       float* sums);
// After the last of those, leaves what launch_bounds() would for the one query of this pass.
void launch_document_bounds(cudaStream_t stream, const Pass& pass, const float* sums);
// Queries in device memory, as their codec encodes them: by range, then query.
struct PlainQueries {
  const std::byte* data;
  size_t size;
};
// These do what launch_bounds() does, given the pass's `coefficients` and `device_queries`.
void launch_l1_bounds(cudaStream_t stream, const Pass& pass, PlainQueries queries);
void launch_bit_bounds(cudaStream_t stream, const Pass& pass, PlainQueries queries);
// `overlaps` is room for a float by query and slot.
void launch_sparse_bounds(cudaStream_t stream, const Pass& pass, PlainQueries queries,
                          float* overlaps);

// Makes each query's Batch from the output of launch_bounds().
void launch_select(cudaStream_t stream, const Pass& pass);

// Lists the slots that each sieve keeps, and computes their candidates.
void launch_listed_bounds(cudaStream_t stream, const ListedPass& pass);
// Makes each query's Batch from those.
void launch_select(cudaStream_t stream, const ListedPass& pass);

}  // namespace pgexact::cuda
