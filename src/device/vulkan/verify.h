// The host's half of a join on the vulkan device: the distances of the pairs that the GPU lists.
#pragma once

#include "device/join_device.h"
#include "device/vulkan/arguments.h"

namespace pgexact::vulkan {

// The arguments of JoinDevice::match(), with both blocks as the host holds them.
struct Verification {
  Metric metric;
  Rows queries;  // from the block's first
  Rows rows;     // the same
  std::span<const RowCoefficients> row_coefficients;
  Range asked;  // the queries
  std::span<const double> cutoffs;
  Nearest nearest;
};

// Verifying is bound by the host's memory. So a query takes its most promising pairs first, and
// passes over those that its k nearest then rule out.
Effort verify(const Verification& task, std::span<const ScreenedPair> screened, ThreadPool& threads,
              std::vector<Match>& out);

}  // namespace pgexact::vulkan
