// Times cosine searches of a very large resident index, with no SQL and no socket.
//
//   scale_bench DEVICE FILE DIMS QUERIES ROWS DEVICE_MB HOST_MB
//
// The file has the float32 queries, then the rows. Each further row is a blend of two of them. It
// prints the seconds to load and to make short codes; the bytes on the devices and on the host; the
// seconds of a full pass; a search's mean and 99th percentile; those of one of 12 that share a
// pass; and the share that survived. It fails if a search and its full pass give different
// candidates.
#include <iostream>
#include <numeric>

#include "blended_rows.h"
#include "codec/int8/quantiser.h"
#include "worker/upkeep.h"
#include "worker/worker.h"

namespace pgexact {
namespace {

constexpr size_t tried_queries = 192;
constexpr size_t queries_per_check = 8;

class LargeIndex {
 public:
  LargeIndex(ResidentIndexes& indexes, const Rows& rows, size_t count)
      : codec_(make_codec({CodecKind::int8, Metric::cosine, Precision::float32,
                           static_cast<uint32_t>(rows.shape.dims)})),
        centre_(centre_for(Metric::cosine, rows)),
        all_{0, count} {
    const ipc::IndexState state{
        {{}, 1, 1, codec_->spec(), 0, 1}, 1, count, ipc::WhenFull::give_up, {}};
    std::optional<IndexLease> lease = indexes.find(state).lease;
    if (!lease || !lease->reserve(count, state.when_full)) throw std::runtime_error("no room");
    std::mutex writing;
    encode_blends(*codec_, centre_, rows, count,
                  [&](std::span<const uint32_t> slots, const EncodedRows& encoded) {
                    const std::vector<uint64_t> tids(slots.size(), no_value);
                    const std::lock_guard lock(writing);
                    lease->write(slots, encoded, tids);
                  });
    lease->finish(1, count);
    index_ = indexes.find(state).index;
  }

  // Each query's smallest candidates, in turn.
  std::vector<Candidate> search(const Rows& queries, Range numbers, ShortCodeCounts& counts) const {
    std::vector<std::vector<std::byte>> codes(numbers.count);
    std::vector<ScanRequest> requests;
    for (size_t i = 0; i < numbers.count; ++i) {
      codec_->append_query(centre_, queries[(numbers.first + i) * queries.count / tried_queries],
                           codes[i]);
      requests.push_back({{&all_, 1}, codes[i], 0, 64, {}, least_short_batch});
    }
    std::vector<Candidate> nearest;
    for (Batch& batch : index_->scan(requests, [] {}).batches) {
      counts += batch.short_codes;
      std::ranges::sort(batch.candidates);
      std::copy_n(batch.candidates.begin(), least_short_batch, std::back_inserter(nearest));
    }
    return nearest;
  }

 private:
  std::unique_ptr<const Codec> codec_;
  Centre centre_;
  Range all_;
  std::shared_ptr<ResidentIndex> index_;
};

void measure(ResidentIndexes& indexes, const Embeddings& given, size_t count) {
  const Stopwatch loading;
  const LargeIndex index(indexes, given.rows(), count);
  std::cout << loading.seconds() << ' ' << std::flush;
  ShortCodeCounts counts;
  std::vector<Candidate> full;
  const double full_time = best_time(1, [&] { index.search(given.queries(), {0, 1}, counts); });
  for (size_t first = 0; first < tried_queries; first += queries_per_check) {
    const std::vector<Candidate> found =
        index.search(given.queries(), {first, queries_per_check}, counts);
    full.insert(full.end(), found.begin(), found.end());
  }
  const Stopwatch shortening;
  while (improve(indexes)) {
  }
  const ipc::IndexStatus status = indexes.list({}).at(0);
  std::cout << shortening.seconds() << ' ' << status.bytes - status.host_bytes << ' '
            << status.host_bytes << ' ' << full_time << ' ' << std::flush;

  for (const size_t width : {1, 12}) {
    std::vector<double> times;
    counts = {};
    index.search(given.queries(), {0, width}, counts);
    for (size_t first = 0; first < tried_queries; first += width) {
      const Stopwatch searching;
      const std::vector<Candidate> found = index.search(given.queries(), {first, width}, counts);
      times.push_back(searching.seconds() / static_cast<double>(width));
      if (!std::ranges::equal(found,
                              std::span(full).subspan(first * least_short_batch, found.size())))
        throw std::runtime_error("the candidates differ");
    }
    std::ranges::sort(times);
    std::cout << std::reduce(times.begin(), times.end()) / static_cast<double>(times.size()) << ' '
              << times[times.size() * 99 / 100] << ' ';
  }
  std::cout << (counts.screened > 0 ? counts.share() : 1) << '\n';
}

}  // namespace
}  // namespace pgexact

int main(int argc, char** argv) try {
  using namespace pgexact;
  if (argc != 8)
    throw std::invalid_argument(
        "usage: scale_bench DEVICE FILE DIMS QUERIES ROWS DEVICE_MB HOST_MB");
  Options options{argv[1]};
  options.device_memory = std::stoul(argv[6]) << 20;
  options.host_memory = std::stoul(argv[7]) << 20;
  Worker worker(open_devices(options), 0);
  measure(worker.resident_indexes(), {argv[2], std::stoul(argv[3]), std::stoul(argv[4])},
          std::stoul(argv[5]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
