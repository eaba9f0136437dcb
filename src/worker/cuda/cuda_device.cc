#include "worker/cuda/cuda_device.h"

#include <array>
#include <deque>
#include <mutex>

#include "worker/cuda/cuda_replica.h"
#include "worker/cuda/kernels.h"
#include "worker/cuda/layout.h"
#include "worker/cuda/resources.h"

namespace pgexact::cuda {
namespace {

struct Scratch {
  DeviceArray<double> centre;
  DeviceArray<CodeStats> stats;
  DeviceArray<QueryTerms> terms;
  DeviceArray<double> cutoffs;
  DeviceArray<unsigned long long> counts;
  DeviceArray<Pair> screened;
  DeviceArray<Match> matches;
  DeviceArray<double> sums;
  DeviceArray<uint32_t> members;
  DeviceArray<uint32_t> ends;
};

struct JobLane : Lane, Scratch {
  JobLane(int ordinal, Budget& memory) : Lane(ordinal, memory, false) {}

  std::mutex turn;
};

// The lanes that all jobs share. A call takes one for itself, and leaves nothing queued on it, so
// one call's copies overlap another's kernels.
class JobLanes {
 public:
  static constexpr size_t count = 4;

  struct Turn {
    std::unique_lock<std::mutex> lock;
    JobLane& lane;
  };

  JobLanes(int ordinal, Budget& memory) {
    for (size_t i = 0; i < count; ++i) lanes_.emplace_back(ordinal, memory);
  }

  Turn take() {
    for (JobLane& lane : lanes_) {
      if (std::unique_lock lock(lane.turn, std::try_to_lock); lock) return {std::move(lock), lane};
    }
    JobLane& lane = lanes_[next_++ % count];
    return {std::unique_lock(lane.turn), lane};
  }

  // The scratch memory goes with the last block.
  void add_block() { ++blocks_; }
  void drop_block() {
    if (--blocks_ > 0) return;
    for (JobLane& lane : lanes_) {
      const std::lock_guard lock(lane.turn);
      static_cast<Scratch&>(lane) = {};
    }
  }

 private:
  std::deque<JobLane> lanes_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> blocks_ = 0;
};

class CudaBlock final : public VectorBlock {
 public:
  CudaBlock(JobLanes& lanes, Side side, Shape shape, size_t rows, bool coded)
      : lanes_(lanes), side_(side), shape_(shape), code_dims_(round_up(shape.dims, chunk_dims)) {
    const auto [lock, lane] = lanes_.take();
    values_.reserve(lane, rows * shape.row_bytes());
    if (coded) {
      const size_t code_bytes = round_up(rows, tile_rows) * code_dims_;
      check(cudaMemsetAsync(codes_.reserve(lane, code_bytes), 0, code_bytes, lane.stream()));
      terms_.reserve(lane, rows);
    }
    lane.finish();
    lanes_.add_block();
  }

  ~CudaBlock() override { lanes_.drop_block(); }

  void write(size_t first, const Rows& rows, const Frame* frame,
             std::span<CodeStats> out) override {
    const auto [lock, lane] = lanes_.take();
    lane.upload(values_.data() + first * shape_.row_bytes(), rows.bytes());
    if (frame != nullptr) {
      launch_encode(lane.stream(), view(), side_, {first, out.size()}, frame->metric,
                    lane.centre.assign(lane, frame->centre), lane.stats.reserve(lane, out.size()));
      lane.download(out, lane.stats.data());
    }
    lane.finish();
  }

  void set_terms(size_t first, std::span<const RowTerms> terms) override {
    const auto [lock, lane] = lanes_.take();
    lane.upload(terms_.data() + first, terms);
    lane.finish();
  }

  BlockView view() const {
    return {values_.data(), shape_, codes_.data(), code_dims_, terms_.data()};
  }

 private:
  JobLanes& lanes_;
  Side side_;
  Shape shape_;
  size_t code_dims_;
  DeviceArray<std::byte> values_;
  DeviceArray<int8_t> codes_;
  DeviceArray<RowTerms> terms_;
};

PairsView view_of(const Pairs& pairs) {
  return {pairs.metric, static_cast<const CudaBlock&>(pairs.query_block).view(), pairs.queries,
          static_cast<const CudaBlock&>(pairs.row_block).view(), pairs.rows};
}

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, const cudaDeviceProp& card, size_t memory_limit)
      : ordinal_(ordinal),
        name_(card.name),
        processors_(static_cast<size_t>(card.multiProcessorCount)),
        memory_(memory_limit),
        jobs_(ordinal, memory_),
        scans_(ordinal, memory_) {}

  std::string kind() const override { return "cuda"; }
  std::string name() const override { return name_; }
  std::string driver() const override {
    int version = 0;
    check(cudaDriverGetVersion(&version));
    return "for CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  }
  Budget& memory() override { return memory_; }
  SliceLimits limits() const override {
    return {16384, processors_ << 32, processors_ << 25, slice_matches(memory_, JobLanes::count),
            JobLanes::count};
  }

  std::unique_ptr<VectorBlock> make_block(Side side, Shape shape, size_t rows,
                                          bool coded) override {
    return std::make_unique<CudaBlock>(jobs_, side, shape, rows, coded);
  }

  bool match(const Pairs& pairs, std::span<const QueryTerms> terms, std::span<const double> cutoffs,
             std::vector<Match>& out) override {
    const auto [lock, lane] = jobs_.take();
    const PairsView view = view_of(pairs);
    const size_t capacity = std::min(limits().matches, pairs.queries.count * pairs.rows.count);
    std::array<unsigned long long, 2> counts{};
    unsigned long long* counters = lane.counts.reserve(lane, counts.size());
    check(cudaMemsetAsync(counters, 0, sizeof counts, lane.stream()));
    List<Pair> screened{nullptr, counters, capacity};
    if (!terms.empty()) {
      screened.items = lane.screened.reserve(lane, capacity);
      launch_screen(lane.stream(), view, lane.terms.assign(lane, terms), screened);
    }
    const List<Match> matches{lane.matches.reserve(lane, capacity), counters + 1, capacity};
    launch_verify(lane.stream(), view, screened, lane.cutoffs.assign(lane, cutoffs), matches);
    lane.download<unsigned long long>(counts, counters);
    lane.finish();
    if (std::max(counts[0], counts[1]) > capacity) return false;
    out.resize(counts[1]);
    lane.download<Match>(out, matches.items);
    lane.finish();
    return true;
  }

  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    const auto [lock, lane] = jobs_.take();
    launch_dense(lane.stream(), view_of(pairs), lane.sums.reserve(lane, out.size()));
    lane.download(out, lane.sums.data());
    lane.finish();
  }

  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    const auto [lock, lane] = jobs_.take();
    launch_add_rows(lane.stream(), static_cast<const CudaBlock&>(block).view(),
                    {{lane.members.assign(lane, groups.members), groups.members.size()},
                     {lane.ends.assign(lane, groups.ends), groups.ends.size()}},
                    lane.sums.assign(lane, sums));
    lane.download(sums, lane.sums.data());
    lane.finish();
  }

  std::unique_ptr<Replica> make_replica(size_t dims) override {
    return cuda::make_replica(scans_, dims);
  }

  std::shared_ptr<void> pin(std::span<std::byte> memory) override {
    check(cudaSetDevice(ordinal_));
    if (cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterPortable) != cudaSuccess) {
      cudaGetLastError();
      return nullptr;
    }
    return {memory.data(), [](void* data) { cudaHostUnregister(data); }};
  }

 private:
  int ordinal_;
  std::string name_;
  size_t processors_;
  Budget memory_;
  JobLanes jobs_;
  ScanLane scans_;
};

bool new_enough(const cudaDeviceProp& card) { return card.major * 10 + card.minor >= 75; }

}  // namespace

std::vector<size_t> usable_cards() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  std::vector<size_t> cards;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp card{};
    check(cudaGetDeviceProperties(&card, ordinal));
    if (new_enough(card)) cards.push_back(static_cast<size_t>(ordinal));
  }
  if (cards.empty()) throw DeviceError("no CUDA device has compute capability 7.5 or newer");
  return cards;
}

std::unique_ptr<Device> open_device(int ordinal, size_t memory_limit) try {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, ordinal));
  if (!new_enough(card)) {
    throw DeviceError(std::string(card.name) + " is older than compute capability 7.5");
  }
  check(cudaSetDevice(ordinal));
  // Freed memory stays in the pool up to this much, which spares most jobs the driver.
  uint64_t kept = uint64_t{1} << 30;
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetDefaultMemPool(&pool, ordinal));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return std::make_unique<CudaDevice>(ordinal, card,
                                      memory_limit > 0 ? memory_limit : free / 10 * 9);
} catch (const OutOfDeviceMemory& error) {
  throw DeviceError(error.what());
}

}  // namespace pgexact::cuda
