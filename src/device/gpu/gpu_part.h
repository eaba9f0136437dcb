// The host's side of a pass on any GPU: how its requests are cut into kernel launches.
//
// A GPU cannot be interrupted within a launch, so a pass yields its turn between them. A device
// derives its index part from GpuPart, and supplies the memory and one launch.
#pragma once

#include "codec/tokens/token_codec.h"
#include "device/scan_device.h"

namespace pgexact {

class GpuPart : public IndexPart {
 public:
  // If the GPU lacks scratch memory for a launch, it tries again with half as many query vectors.
  std::vector<Batch> scan(std::span<const ScanRequest> requests) final;

 protected:
  explicit GpuPart(const CodecSpec& spec) : has_tokens_(spec.has_tokens()) {}

 private:
  // The most query vectors that one launch should take: requests, or the tokens of one. At least 1.
  virtual size_t most_vectors() const = 0;
  // These two return once the GPU has finished, with a batch for each request.
  virtual std::vector<Batch> scan_rows(std::span<const ScanRequest> requests) = 0;
  virtual Batch scan_documents(const ScanRequest& request, size_t most_tokens) = 0;

  bool has_tokens_;
};

// Calls launch(tokens, first, all) for each run of up to `most_tokens` of the request's `all`
// tokens. `sums` is the stream's scratch buffer in which the launches add up, and is kept across
// yields.
template <class Scratch, class Launch>
void for_each_token_run(const ScanRequest& request, size_t dims, size_t most_tokens, Scratch& sums,
                        const Launch& launch) {
  const TokenRequests requests(request, dims);
  const std::span<const ScanRequest> tokens = requests.all();
  for (size_t first = 0; first < tokens.size(); first += most_tokens) {
    if (first > 0) request.turn->yield_if_over(sums);
    launch(tokens.subspan(first, std::min(most_tokens, tokens.size() - first)), first,
           tokens.size());
  }
}

// How many groups of slots a launch over these ranges covers, from slot 0. At least 1.
inline size_t groups_covering(std::span<const Range> ranges) {
  return std::max<size_t>(1, divide_up(ranges.back().end(), slot_group));
}

}  // namespace pgexact
