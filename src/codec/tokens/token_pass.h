// The CPU's pass over documents' tokens. A document that the mask leaves out costs only its
// headers.
#pragma once

#include "codec/codec.h"

namespace pgexact {

std::unique_ptr<CpuPass> begin_token_pass(std::span<const ScanRequest> requests, size_t dims);

}  // namespace pgexact
