// Times cosine searches of real embeddings on a device, with no SQL and no socket, by int8 codes
// and by short codes.
//
//   short_bench DEVICE THREADS FILE DIMS QUERIES TIMES
//
// The file has the float32 queries, then the rows. The index has TIMES as many rows: each further
// one is a blend of two real ones. For each kind of pass it prints a line: the queries that share
// it, whether they are noise, the mean seconds of a query by int8 codes and by short codes, and the
// share that survived. It fails if the two give different candidates.
#include <iostream>
#include <random>

#include "blended_rows.h"
#include "codec/int8/quantiser.h"
#include "util/stopwatch.h"
#include "worker/devices.h"
#include "worker/index_parts.h"

namespace pgexact {
namespace {

constexpr size_t tried_queries = 192;

struct Timing {
  double seconds = 0;
  ShortCodeCounts counts;
  std::vector<Candidate> nearest;  // each query's, in turn
};

class Index {
 public:
  Index(Device& device, const Rows& rows, size_t times)
      : queue_(device),
        codec_(make_codec({CodecKind::int8, Metric::cosine, Precision::float32,
                           static_cast<uint32_t>(rows.shape.dims)})),
        centre_(centre_for(Metric::cosine, rows)),
        parts_(*codec_, 0, queue_, device.scans().limits(*codec_).most_slots),
        all_{0, rows.count * times} {
    parts_.grow(round_up(all_.count, slot_group));
    std::mutex writing;
    encode_blends(*codec_, centre_, rows, all_.count,
                  [&](std::span<const uint32_t> slots, const EncodedRows& encoded) {
                    const std::lock_guard lock(writing);
                    parts_.write(slots, encoded);
                  });
  }

  void make_short_codes() {
    while (const std::function<void()> work = parts_.improve()) work();
  }

  Timing search(const Rows& queries, size_t width) const {
    Timing timing;
    for (size_t first = 0; first + width <= tried_queries; first += width) {
      std::vector<std::vector<std::byte>> codes(width);
      std::vector<ScanRequest> requests;
      for (size_t i = 0; i < width; ++i) {
        codec_->append_query(centre_, queries[(first + i) * queries.count / tried_queries],
                             codes[i]);
        requests.push_back({{&all_, 1}, codes[i], 0, 64, {}, least_short_batch});
      }
      std::vector<Batch> batches;
      timing.seconds +=
          best_time(1, [&] { batches = parts_.scan(requests).batches; }) / tried_queries;
      for (Batch& batch : batches) {
        timing.counts += batch.short_codes;
        std::ranges::sort(batch.candidates);
        std::copy_n(batch.candidates.begin(), least_short_batch,
                    std::back_inserter(timing.nearest));
      }
    }
    return timing;
  }

 private:
  DeviceQueue queue_;
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  IndexParts parts_;
  Range all_;
};

void measure(Device& device, const Rows& queries, const Rows& rows, size_t times) {
  std::vector<float> values(tried_queries * rows.shape.dims);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random);
  const Rows noise{std::as_bytes(std::span(values)).data(), tried_queries, rows.shape};
  const std::array<std::pair<const Rows*, size_t>, 3> kinds{
      {{&queries, 1}, {&queries, 16}, {&noise, 1}}};

  Index index(device, rows, times);
  std::vector<Timing> plain;
  plain.reserve(kinds.size());
  for (const auto& [some, width] : kinds) plain.push_back(index.search(*some, width));
  index.make_short_codes();
  for (size_t i = 0; i < kinds.size(); ++i) {
    const Timing timing = index.search(*kinds[i].first, kinds[i].second);
    if (timing.nearest != plain[i].nearest) throw std::runtime_error("the candidates differ");
    std::cout << kinds[i].second << ' ' << (kinds[i].first == &noise) << ' ' << plain[i].seconds
              << ' ' << timing.seconds << ' '
              << (timing.counts.screened > 0 ? timing.counts.share() : 1) << '\n';
  }
}

}  // namespace
}  // namespace pgexact

int main(int argc, char** argv) try {
  using namespace pgexact;
  if (argc != 7)
    throw std::invalid_argument("usage: short_bench DEVICE THREADS FILE DIMS QUERIES TIMES");
  const std::unique_ptr<Device> device =
      std::move(open_devices({argv[1], std::stoul(argv[2])}).devices[0]);
  const Embeddings given(argv[3], std::stoul(argv[4]), std::stoul(argv[5]));
  measure(*device, given.queries(), given.rows(), std::stoul(argv[6]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
