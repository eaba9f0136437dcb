// The CPU's pass over int8 codes.
//
// A few queries take turns on rows that are in cache. Many share a matrix product, which rules out
// nearly every pair before its bound is computed. The batches are the same either way.
#pragma once

#include "codec/codec.h"

namespace pgexact {

std::unique_ptr<CpuPass> begin_int8_pass(std::span<const ScanRequest> requests, size_t dims);

}  // namespace pgexact
