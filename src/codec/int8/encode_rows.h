// Quantises many rows on the host's threads.
#pragma once

#include "codec/int8/projection.h"

namespace pgexact {

// Takes a row's number and its codes, which a run of zeros follows. Any of the threads may call it.
using StoreCodes = std::function<void(size_t row, const int16_t* codes)>;

// Fills `out`, and stores each row's Coding::dims() codes.
void encode_rows(ThreadPool& pool, const Coding& coding, CodeLimits limits, const Rows& rows,
                 std::span<CodeStats> out, const StoreCodes& store);

}  // namespace pgexact
