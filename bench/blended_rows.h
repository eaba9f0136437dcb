// Real embeddings from a file, and as many more rows as a benchmark needs, made from them.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <random>

#include "codec/codec.h"
#include "util/thread_pool.h"

namespace pgexact {

class Embeddings {
 public:
  // The file has the float32 queries, then the rows.
  Embeddings(const char* file, size_t dims, size_t queries)
      : count_(std::filesystem::file_size(file) / (dims * sizeof(float))),
        queries_(queries),
        all_({Element::float32, dims}, count_) {
    std::ifstream(file, std::ios::binary)
        .read(reinterpret_cast<char*>(all_.extend(count_)),
              static_cast<std::streamsize>(count_ * dims * sizeof(float)));
  }

  Rows queries() const { return all_.rows().slice({0, queries_}); }
  Rows rows() const { return all_.rows().slice({queries_, count_ - queries_}); }

 private:
  size_t count_;
  size_t queries_;
  RowBuffer all_;
};

// Encodes `count` rows on all cores: the real ones, and then each of them again and again, as 0.8
// of itself and 0.6 of another at random. Several threads call `take` at once.
inline void encode_blends(
    const Codec& codec, const Centre& centre, const Rows& rows, size_t count,
    const std::function<void(std::span<const uint32_t>, const EncodedRows&)>& take) {
  const std::vector<Stretch> stretches = cut_ranges(std::array{Range{0, count}}, 4096);
  ThreadPool(usable_cores()).run(stretches.size(), [&](size_t i) {
    std::vector<uint32_t> slots(stretches[i].slots.count);
    std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(stretches[i].slots.first));
    RowBuffer made(rows.shape, slots.size());
    std::mt19937 random(slots[0]);
    for (const uint32_t slot : slots) {
      const auto* own = static_cast<const float*>(rows[slot % rows.count].data);
      const auto* other =
          slot < rows.count ? own : static_cast<const float*>(rows[random() % rows.count].data);
      std::transform(own, own + rows.shape.dims, other, reinterpret_cast<float*>(made.extend(1)),
                     [](float a, float b) { return 0.8F * a + 0.6F * b; });
    }
    const EncodedBuffer encoded(codec.row_size(), slots.size());
    codec.encode_rows(centre, made.rows(), encoded.space());
    take(slots, encoded.rows());
  });
}

}  // namespace pgexact
