// What the vulkan device's passes over whole codes and over short codes share.
#pragma once

#include "device/short/short_store.h"
#include "device/vulkan/arguments.h"
#include "device/vulkan/stream.h"

namespace pgexact::vulkan {

// An index part's rows and values.
struct PartView {
  CodecSpec spec;
  size_t columns;
  size_t slots = 0;
  Buffer codes{};
  Buffer headers{};
  Buffer values{};

  size_t chunks() const { return divide_up(spec.row_size().code, chunk_bytes); }
};

// A pass as the host prepares it. All that it tells the GPU goes in one upload.
struct Pass {
  // `queries` is empty at first: each of the requests then needs an ask().
  Pass(const PartView& part, std::span<const ScanRequest> requests);

  // For the next request: so many candidates, with room for more.
  void ask(size_t wanted, size_t room);

  // Returns where they start in the input, counted in their own size.
  template <class T>
  uint32_t append(std::span<const T> items) {
    input.resize(round_up(input.size(), sizeof(T)));
    const size_t at = input.size() / sizeof(T);
    input.insert(input.end(), std::as_bytes(items).begin(), std::as_bytes(items).end());
    return narrow(at);
  }

  const PartView& part;
  std::span<const ScanRequest> requests;
  PassArguments arguments{};
  std::vector<PassQuery> queries;
  std::vector<std::byte> input;
};

// The stream that a device's index parts share, one call at a time, and its scratch memory.
class ScanStream : public Stream {
 public:
  explicit ScanStream(Context& context) : Stream(context, Priority::high) {}

  // The most queries that one pass over the part should take.
  size_t most_queries(const PartView& part) const;

  // Starts the pass's submission, and runs its sieves. `own` become bindings 6 and 7.
  void begin_pass(Pass& pass, std::initializer_list<const Buffer*> own = {});
  // Ends it. The results last until the next pass.
  std::span<const PassQuery> finish_pass(const Pass& pass);
  const Candidate* candidates(const PassQuery& result) const {
    return output_.data<Candidate>() + result.candidates_at;
  }

  Buffer document_sums;

 private:
  Buffer input_, output_, scratch_;
};

// The count that Batch::kept has.
inline uint64_t kept_by(const ScanRequest& request, const PassQuery& result) {
  return request.sieve.empty() ? 0 : result.kept;
}

std::unique_ptr<ShortStore> make_short_store(ScanStream& stream, const PartView& part,
                                             const ShortCoder& coder);

}  // namespace pgexact::vulkan
