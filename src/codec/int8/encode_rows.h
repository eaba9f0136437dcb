// Quantises many rows on the host's threads.
#pragma once

#include "codec/int8/packing_kernel.h"
#include "codec/int8/quantiser.h"
#include "util/thread_pool.h"

namespace pgexact {

// Fills `out`, and calls store(row, codes) for each row, from any of the threads. A run of zeros
// follows the codes.
template <class Store>
void encode_rows(ThreadPool& pool, const Centre& centre, CodeLimits limits, const Rows& rows,
                 std::span<CodeStats> out, const Store& store) {
  const size_t step = round_up(divide_up(size_t{1} << 17, rows.shape.dims), 16);
  pool.run(divide_up(rows.count, step), [&](size_t part) {
    Quantiser quantiser(centre, limits);
    const Array<int16_t> codes(rows.shape.dims + simd::run_dims);
    std::fill_n(&codes[rows.shape.dims], simd::run_dims, 0);
    for (size_t i = part * step; i < std::min(rows.count, (part + 1) * step); ++i) {
      out[i] = quantiser.encode(rows[i], codes.data());
      store(i, codes.data());
    }
  });
}

}  // namespace pgexact
