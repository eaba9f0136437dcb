// The codec of documents for maxsim. A row is a matrix, whose tokens take consecutive slots.
//
// Each token is coded as an int8 row under the inner product, and so is each token of a query. Only
// a document's first slot becomes a candidate. A slot that is taken for a token of the wrong
// document can only lower that one's bound.
#pragma once

#include "codec/codec.h"

namespace pgexact {

std::unique_ptr<const Codec> make_token_codec(const CodecSpec& spec);

// A request as int8 requests, one for each token of its query, with no mask, sieve or lower limit.
// It points into the request's ranges.
class TokenRequests {
 public:
  TokenRequests(const ScanRequest& request, size_t dims);

  std::span<const ScanRequest> all() const { return requests_; }

 private:
  Array<std::byte> queries_;
  std::vector<ScanRequest> requests_;
};

}  // namespace pgexact
