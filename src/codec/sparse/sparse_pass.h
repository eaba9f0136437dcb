// The CPU's bounds for sparse rows. A row that the mask leaves out costs only its headers.
#pragma once

#include "codec/codec.h"

namespace pgexact {

std::unique_ptr<CpuPass> begin_sparse_pass(std::span<const ScanRequest> requests);

// It has only lower bounds, and none for a row that may go on past the given slots. The codec must
// outlive it.
std::unique_ptr<Enclosure> begin_sparse_enclosure(const Codec& codec,
                                                  std::span<const std::byte> query);

}  // namespace pgexact
