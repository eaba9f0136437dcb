#include "extension/index/search/resident_index.h"

#include <numeric>

#include "extension/index/search/page_pass.h"
#include "extension/offload/settings.h"
#include "extension/offload/worker_link.h"
#include "util/stopwatch.h"

extern "C" {
#include <access/htup_details.h>
#include <utils/syscache.h>
}

namespace pgexact::index {
namespace {

using ipc::Outcome;

constexpr const char* no_room = "index does not fit in the device's memory";
// Well within the ring, since more changes come before the backend looks there.
constexpr uint64_t longest_lag = 512;

// Sends every code page that changed after a given change count. A page may be newer than the count
// that the upload reports at its end; the next upload then sends it again.
class Upload {
 public:
  Upload(ipc::Client& client, Relation index, const Codec& codec, uint64_t since,
         ipc::WhenFull when_full)
      : client_(client),
        index_(IndexReader::with_changes(index, since, changed_)),
        dims_(codec.spec().dims),
        since_(since),
        when_full_(when_full),
        area_(client.shared_area().input(), codec.row_size(), index_.filter_columns()) {}

  void run() {
    for (const Segment& segment : changed_) {
      if (segment.dims == dims_) add(segment);
    }
    send(index_.change());
    client_.owes_upload = false;
  }

 private:
  void add(const Segment& segment) {
    const size_t capacity = area_.slots.size();
    for (Segment run = segment; run.slots.first < segment.slots.end();
         run.slots.first = run.slots.end()) {
      if (capacity - count_ <= capacity / 8) send(0);
      run.slots = Range{run.slots.first, capacity - count_}.within(segment.slots);
      const std::vector<uint64_t> values = values_of(index_, run);
      index_.read(run, [&](const StoredRows& stored) {
        if (stored.change <= since_) return;
        const std::span<uint32_t> slots = area_.slots.subspan(count_, stored.rows.count);
        std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(stored.first_slot));
        const std::span<uint64_t> to = area_.values_of({count_, slots.size()});
        std::copy_n(&values[(stored.first_slot - run.slots.first) * area_.columns], to.size(),
                    to.begin());
        for (size_t i = 0; i < slots.size(); ++i)
          to[(i + 1) * area_.columns - 1] = value_of(stored.tids[i]);
        area_.rows.from(count_).store(stored.rows);
        count_ += slots.size();
      });
    }
  }

  void send(uint64_t change) {
    client_.traffic.sent += count_ * area_.row_bytes(area_.rows.size);
    const ipc::UploadRows request{index_.slots(), std::exchange(count_, 0), change, index_.rows(),
                                  when_full_};
    if (client_.call(request).outcome == Outcome::done) return;
    client_.owes_upload = false;
    throw ipc::ConnectionError(no_room, ipc::Cause::no_room);
  }

  ipc::Client& client_;
  std::vector<Segment> changed_;
  IndexReader index_;
  size_t dims_;
  uint64_t since_;
  ipc::WhenFull when_full_;
  ipc::RowArea area_;
  size_t count_ = 0;
};

ipc::IndexState state_of(const IndexReader& index, const Codec& codec, ipc::WhenFull when_full) {
  Relation relation = index.relation();
  ipc::IndexState state{{this_database(), RelationGetRelid(relation), compat::file_number(relation),
                         codec.spec(), index.filter_columns(), index.build_id()},
                        index.change(),
                        index.slots(),
                        when_full,
                        {}};
  pg([&] { compat::with_file_path(relation, [&](const char* path) { state.path.assign(path); }); });
  return state;
}

std::vector<FoundBatch> read_batches(ipc::Client& client, std::span<const ScanRequest> requests,
                                     bool with_hints) {
  ipc::Cursor output = client.shared_area().output();
  std::vector<FoundBatch> batches;
  for (const ScanRequest& request : requests) {
    const ipc::BatchHead head = output.take<ipc::BatchHead>(1)[0];
    ipc::require(head.limit > request.from, "batch is empty");
    const std::span<const Candidate> candidates = output.take<Candidate>(head.count);
    const std::span<const Tid> hints = output.take<Tid>(with_hints ? head.count : 0);
    std::vector<Found> found(candidates.size());
    for (size_t i = 0; i < found.size(); ++i)
      found[i] = {candidates[i], with_hints ? hints[i] : Tid{}};
    batches.push_back({std::move(found), head.limit, head.short_codes, head.kept, 0, head.recall});
  }
  client.traffic.received += output.used();
  return batches;
}

// Reads the pages that changed after that count, in place of what the worker had of them.
void add_recent_changes(const IndexReader& index, const Codec& codec, const ScanRequest& request,
                        uint64_t since, FoundBatch& batch) {
  std::vector<Segment> changed;
  IndexReader::with_changes(index.relation(), since, changed);
  std::vector<Segment> pieces;
  std::vector<size_t> ranges;
  for (const Segment& segment : changed) {
    for (size_t i = 0; i < request.ranges.size(); ++i) {
      const Range slots = segment.slots.within(request.ranges[i]);
      if (slots.count == 0) continue;
      pieces.push_back({segment.number, segment.dims, slots});
      ranges.push_back(i);
      batch.recent_slots += slots.count;
    }
  }
  PagePass pass(index, codec, pieces, {request});
  for (size_t i = 0; i < pieces.size(); ++i) pass.read({ranges[i], pieces[i].slots});
  const Batch recent = pass.finish()[0];
  std::erase_if(batch.found, [&](const Found& found) {
    return std::ranges::any_of(pieces, [&](const Segment& piece) {
      return slot_of(found.candidate) - piece.slots.first < piece.slots.count;
    });
  });
  for (const Candidate candidate : recent.candidates) batch.found.push_back({candidate, {}});
  batch.limit = std::min(batch.limit, recent.limit);
  std::erase_if(batch.found, [&](const Found& found) { return found.candidate >= batch.limit; });
}

}  // namespace

std::vector<uint64_t> values_of(const IndexReader& index, const Segment& segment) {
  const size_t columns = index.filter_columns();
  std::vector<uint64_t> values(segment.slots.count * (columns + 1));
  if (columns == 0) return values;
  index.read_values(segment, [&](size_t first_slot, const SlotValues& stored) {
    uint64_t* to = &values[(first_slot - segment.slots.first) * (columns + 1)];
    for (size_t i = 0; i < stored.count; ++i, to += columns + 1) {
      for (size_t column = 0; column < columns; ++column)
        to[column] = stored.values[column * stored.stride + i];
    }
  });
  return values;
}

ipc::DatabaseId this_database() {
  return pg([] {
    HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
    if (row == nullptr) elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
    const TransactionId xmin = HeapTupleHeaderGetRawXmin(row->t_data);
    ReleaseSysCache(row);
    return ipc::DatabaseId{MyDatabaseId, xmin};
  });
}

std::vector<FoundBatch> scan_resident(ipc::Client& client, const IndexReader& index,
                                      const Codec& codec, std::span<const ScanRequest> requests,
                                      Urgency urgency, Hints hints) {
  const ipc::WhenFull when_full =
      urgency == Urgency::if_convenient ? ipc::WhenFull::give_up : ipc::WhenFull::evict_others;
  const ScanRequest first = requests.empty() ? ScanRequest{{}, {}, 0, 1} : requests[0];
  const bool may_lag = requests.size() == 1 && first.from == 0 && !codec.spec().spans_slots();
  const ipc::ScanIndex message{state_of(index, codec, when_full),
                               requests.size(),
                               first.ranges.size(),
                               first.from,
                               first.wanted,
                               hints == Hints::tids ? 1U : 0U,
                               first.mask.words.size(),
                               first.enough,
                               first.sieve.steps.size(),
                               first.sieve.words.size(),
                               requests.empty() ? 1 : first.query(0).size() / codec.query_size(),
                               may_lag ? longest_lag : 0,
                               first.recall};
  const Stopwatch trying;
  for (int uploads = 0;;) {
    ipc::Cursor input = client.shared_area().input();
    input.put(first.ranges);
    input.put(first.mask.words);
    input.put(first.sieve.steps);
    input.put(first.sieve.words);
    for (const ScanRequest& request : requests) input.put(request.queries);
    client.traffic.sent += input.used();
    const ipc::Reply reply = client.call(message);
    if (reply.outcome == Outcome::done) {
      std::vector<FoundBatch> batches = read_batches(client, requests, hints == Hints::tids);
      if (may_lag && reply.position < index.change())
        add_recent_changes(index, codec, first, reply.position, batches[0]);
      return batches;
    }
    if (reply.outcome == Outcome::stale) {
      client.owes_upload = true;
      Upload(client, index.relation(), codec, reply.position, when_full).run();
      // More than one upload means that the index is being evicted as fast as it loads.
      if (++uploads < 3) continue;
    }
    ipc::require(reply.outcome != Outcome::no_room, no_room, ipc::Cause::no_room);
    ipc::require(urgency == Urgency::evict_and_wait &&
                     trying.seconds() * 1000 < settings::request_timeout_ms,
                 "index is being loaded", ipc::Cause::loading);
    wait_a_moment();
  }
}

bool is_resident(ipc::Client& client, Relation index) {
  const ipc::Reply reply = client.call(ipc::ListIndexes{this_database()});
  return std::ranges::count(client.shared_area().output().take<ipc::IndexStatus>(reply.count),
                            RelationGetRelid(index), &ipc::IndexStatus::index) > 0;
}

ipc::RowArea read_resident(ipc::Client& client, const IndexReader& index, const Codec& codec,
                           Range slots) {
  const ipc::ReadRows request{state_of(index, codec, ipc::WhenFull::give_up), slots};
  ipc::require(client.call(request).outcome == Outcome::done, "the index was evicted",
               ipc::Cause::no_room);
  return {client.shared_area().output(), codec.row_size(), index.filter_columns()};
}

}  // namespace pgexact::index
