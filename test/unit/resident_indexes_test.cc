// Resident indexes: their leases, and what becomes of them when memory is short.
#include "worker/resident_indexes.h"

#include <filesystem>
#include <numeric>
#include <thread>

#include "device/cpu/cpu_device.h"
#include "support.h"
#include "worker/upkeep.h"

namespace pgexact::test {
namespace {

// A cpu device, and indexes whose rows vary along few axes.
class SmallWorker {
  std::list<DeviceQueue> queues_;

 public:
  static constexpr size_t dims = 128;

  explicit SmallWorker(size_t memory)
      : device(2, memory),
        indexes(with_device(), nullptr, std::filesystem::temp_directory_path()) {}

  void load(uint32_t oid, const Rows& rows) {
    std::optional<IndexLease> lease = indexes.find(state_of(oid, rows)).lease;
    REQUIRE((lease && upload(*lease, rows)));
  }

  bool upload(IndexLease& lease, const Rows& rows) const {
    if (!lease.reserve(rows.count, {})) return false;
    std::vector<uint32_t> slots(rows.count);
    std::iota(slots.begin(), slots.end(), 0);
    lease.write(slots, encoded(*codec_, centre_, rows).rows(), std::vector<uint64_t>(rows.count));
    lease.finish(rows.count, rows.count);
    return true;
  }

  // A search for one of the rows.
  Batch search(ResidentIndex& index, const Rows& rows, size_t row) const {
    std::vector<std::byte> query;
    codec_->append_query(centre_, rows[row], query);
    const Range all{0, rows.count};
    const std::array requests{ScanRequest{{&all, 1}, query, 0, 10}};
    return index.scan(requests, [] {}).batches.at(0);
  }

  // After the background's work.
  std::vector<ipc::IndexStatus> settled() {
    sweep(indexes);
    while (improve(indexes)) {
    }
    return indexes.list({1, 1});
  }

  CpuDevice device;
  ResidentIndexes indexes;

  // Each row is one change.
  ipc::IndexState state_of(uint32_t oid, const Rows& rows) const {
    ipc::IndexState state{{{1, 1}, oid, oid, codec_->spec(), 0, 4}, rows.count, rows.count, {}, {}};
    // A file that stays, so that no sweep evicts the index; by another name for each.
    state.path.assign(std::string(oid, '/') + "proc/self/exe");
    return state;
  }

 private:
  std::list<DeviceQueue>& with_device() {
    queues_.emplace_back(device);
    return queues_;
  }

  std::unique_ptr<const Codec> codec_ = int8_codec(Metric::l2, dims);
  Centre centre_{Metric::l2, std::vector<double>(dims)};
};

}  // namespace

TEST_CASE("one connection at a time updates an index, while older searches go on", "[worker]") {
  using ipc::Outcome;
  SmallWorker worker(size_t{8} << 20);
  const RowBuffer rows = structured_rows(256, SmallWorker::dims, 0, 1);
  worker.load(1, rows.rows());
  const ipc::IndexState loaded = worker.state_of(1, rows.rows());
  ipc::IndexState newer = loaded;
  newer.change += 2;
  std::optional<IndexLease> lease = worker.indexes.find(newer).lease;
  REQUIRE(lease);
  REQUIRE(worker.indexes.find(newer).outcome == Outcome::busy);
  REQUIRE(worker.indexes.find(newer, 1).outcome == Outcome::busy);
  REQUIRE(worker.indexes.find(newer, 2).outcome == Outcome::done);
  REQUIRE(worker.indexes.find(loaded).outcome == Outcome::done);
  lease.reset();
  ResidentIndexes::Lookup next = worker.indexes.find(newer);
  REQUIRE((next.outcome == Outcome::stale && next.change == loaded.change));
  if (next.lease) next.lease->finish(newer.change, rows.rows().count);
  REQUIRE(worker.indexes.find(newer).outcome == Outcome::done);
}

TEST_CASE("a first upload that is given up leaves nothing behind", "[worker]") {
  SmallWorker worker(size_t{8} << 20);
  const RowBuffer rows = structured_rows(256, SmallWorker::dims, 0, 1);
  std::optional<IndexLease> lease = worker.indexes.find(worker.state_of(1, rows.rows())).lease;
  REQUIRE((lease && lease->reserve(256, {}) && worker.device.memory().used() > 0));
  lease.reset();
  REQUIRE((worker.indexes.table().all().empty() && worker.device.memory().used() == 0));
}

TEST_CASE("the reason for refusing an index is kept until it has room", "[worker]") {
  SmallWorker worker(size_t{1} << 20);
  const RowBuffer rows = structured_rows(8192, SmallWorker::dims, 0, 1);
  const auto shortage_for = [&](uint32_t oid, size_t slots) {
    ipc::IndexState state = worker.state_of(oid, rows.rows());
    state.slots = slots;
    worker.indexes.find(state);
    return worker.indexes.placer().latest_refusal().shortage;
  };
  REQUIRE(shortage_for(1, 100'000) == ipc::Shortage::memory);
  REQUIRE(shortage_for(2, 128) == ipc::Shortage::memory);
  REQUIRE(shortage_for(1, 8192) == ipc::Shortage::none);
  worker.indexes.stop_spilling();
  REQUIRE(shortage_for(1, 8192) == ipc::Shortage::disk_failure);
}

TEST_CASE("searches are right while indexes load, grow, spill and are evicted", "[worker]") {
  SmallWorker worker(size_t{1} << 19);
  const RowBuffer all = structured_rows(4096, SmallWorker::dims, 0, 1);
  std::atomic<size_t> right = 0;
  std::atomic<size_t> wrong = 0;
  const auto work = [&](unsigned seed) {
    std::minstd_rand random(seed);
    while (right < 400 && wrong == 0) {
      const auto oid = static_cast<uint32_t>(1 + random() % 3);
      const Rows rows = all.rows().slice({oid, size_t{500} << random() % 4});
      ipc::IndexState state = worker.state_of(oid, rows);
      state.when_full = static_cast<ipc::WhenFull>(random() % 2);
      ResidentIndexes::Lookup found = worker.indexes.find(state);
      if (found.lease) worker.upload(*found.lease, rows);
      if (found.index) {
        const size_t row = random() % rows.count;
        const Batch batch = worker.search(*found.index, rows, row);
        ++(slot_of(std::ranges::min(batch.candidates)) == row ? right : wrong);
      }
      if (random() % 16 == 0) worker.indexes.evict(1, oid);
      if (random() % 16 == 0) sweep(worker.indexes);
      if (seed == 1) improve(worker.indexes);
    }
  };
  for (std::vector<std::jthread> threads; threads.size() < 4;)
    threads.emplace_back(work, threads.size() + 1);
  REQUIRE(wrong == 0);
  for (const uint32_t oid : {1, 2, 3}) worker.indexes.evict(1, oid);
  REQUIRE(worker.device.memory().used() == 0);
}

TEST_CASE("an index that is only read gets its short codes once there is memory", "[worker]") {
  constexpr size_t limit = size_t{64} << 20;
  SmallWorker worker(limit);
  worker.load(1, structured_rows(20'480, SmallWorker::dims, 0, 1).rows());
  Budget::Share job = worker.device.memory().take(limit / 4 * 3);
  REQUIRE(worker.settled().at(0).short_code_bytes == 0);
  job = Budget::Share();
  REQUIRE(worker.settled().at(0).short_code_bytes > 0);
}

TEST_CASE("an index that is larger than the memory is searched by its short codes", "[worker]") {
  constexpr size_t limit = size_t{22} << 20;
  SmallWorker worker(limit);
  const RowBuffer rows = structured_rows(300'032, SmallWorker::dims, 0, 1);
  worker.load(1, rows.rows());
  REQUIRE(worker.settled().at(0).spilled_bytes > limit / 2 * 3);
  for (const size_t row : {0, 150'000, 300'031}) {
    const Batch batch = worker.search(*worker.indexes.find(worker.state_of(1, rows.rows())).index,
                                      rows.rows(), row);
    REQUIRE(slot_of(std::ranges::min(batch.candidates)) == row);
    REQUIRE(batch.short_codes.share() < 0.1);
  }
}

TEST_CASE("an index that was spilled for another's sake is loaded anew once that has gone",
          "[worker]") {
  SmallWorker worker(size_t{2} << 20);
  const RowBuffer rows = structured_rows(8192, SmallWorker::dims, 0, 1);
  worker.load(1, rows.rows());
  worker.load(2, rows.rows());
  const std::vector<ipc::IndexStatus> both = worker.settled();
  REQUIRE((both.size() == 2 && both[0].spilled_bytes == 0 && both[1].spilled_bytes > 0));
  worker.indexes.evict(1, 1);
  REQUIRE(worker.settled().empty());
  worker.load(2, rows.rows());
  REQUIRE(worker.settled().at(0).spilled_bytes == 0);
}

}  // namespace pgexact::test
