// Valid inputs for a fuzzer to start from. Mutation alone would take hours to find one. A seed's
// file is named by a hash of its content, so saving it again adds nothing.
#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <string>

#include "codec/codec.h"

namespace pgexact::fuzz {

inline constexpr CodecSpec codecs[] = {{CodecKind::int8, Metric::l2, Precision::float32, 5},
                                       {CodecKind::tokens, Metric::maxsim, Precision::float32, 5},
                                       {CodecKind::l1, Metric::l1, Precision::float32, 5},
                                       {CodecKind::bits, Metric::jaccard, Precision::float32, 5},
                                       {CodecKind::sparse, Metric::l2, Precision::float32, 5}};

class Seed {
 public:
  Seed& add_bytes(std::span<const std::byte> bytes) {
    content_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return *this;
  }
  template <class T>
  Seed& add(const T& value) {
    return add_bytes(std::as_bytes(std::span(&value, 1)));
  }

  // Into the corpus, if the fuzzer's last argument names one.
  void save(int argc, char** argv) const {
    const std::filesystem::path corpus = argv[argc - 1];
    if (!is_directory(corpus)) return;
    std::ofstream(corpus / ("seed-" + std::to_string(std::hash<std::string>()(content_))))
        << content_;
  }

 private:
  std::string content_;
};

}  // namespace pgexact::fuzz
