#include "extension/index/search/resident_index.h"

#include <algorithm>

#include "extension/index/storage/index_reader.h"
#include "extension/offload/settings.h"
#include "extension/offload/worker_link.h"
#include "ipc/upload.h"
#include "util/stopwatch.h"

extern "C" {
#include <access/htup_details.h>
#include <utils/syscache.h>
}

namespace pgexact::index {
namespace {

using ipc::Outcome;

constexpr const char* no_room = "index does not fit in the device's memory";

// Sends every unit that changed after some count. Pages may be newer than the count that it reports
// at the end; the next upload then sends them again.
class Upload {
 public:
  Upload(ipc::Client& client, Relation index, size_t dims, uint64_t since, bool insist)
      : client_(client),
        index_(index),
        layout_(dims),
        since_(since),
        insist_(insist),
        area_(client.shared_area().input(), dims) {}

  void run() {
    client_.owes_upload = true;
    const std::optional<std::vector<uint32_t>> blocks = read_changes();
    if (blocks) {
      for (const uint32_t block : *blocks) {
        format::CodePageId unit{};
        if (!find_code_page(meta_, block, unit)) {
          throw format::DamagedPage(format::meta_block, "Its ring names no code page.");
        }
        add(unit.segment, {unit.index, 1});
      }
    } else {
      for (size_t i = 0; i < meta_.segment_count; ++i) add(i, {0, meta_.units(i)});
    }
    send(meta_.change);
    client_.owes_upload = false;
  }

 private:
  // Empty if the ring does not go back far enough, and every page must be looked at.
  std::optional<std::vector<uint32_t>> read_changes() {
    const Locked metapage(index_, format::meta_block, BUFFER_LOCK_SHARE);
    const format::MetaBody& body = checked_meta(index_, metapage);
    meta_ = body.meta;
    const bool in_ring = since_ > 0 && meta_.change - since_ <= format::ring_size;
    std::vector<uint32_t> blocks;
    for (uint64_t change = since_ + 1; in_ring && change <= meta_.change; ++change) {
      blocks.push_back(body.ring[change % format::ring_size]);
    }
    metapage.release();
    if (!in_ring) return {};
    std::ranges::sort(blocks);
    blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
    return blocks;
  }

  void add(size_t segment, Range units) {
    if (meta_.segments[segment].dims != layout_.dims) return;
    const size_t capacity = area_.slots.size();
    for (size_t next = units.first; next < units.end();) {
      if (capacity - count_ < std::max(layout_.rows, capacity / 8)) send(0);
      const Range run{next, std::min((capacity - count_) / layout_.rows, units.end() - next)};
      read_units(index_, meta_, segment, run, [&](const Unit& unit) {
        if (unit.change <= since_) return;
        for (size_t i = 0; i < unit.rows; ++i) {
          area_.slots[count_ + i] = static_cast<uint32_t>(unit.first_slot + i);
        }
        std::copy_n(unit.coefficients, unit.rows, &area_.coefficients[count_]);
        std::copy_n(unit.tids, unit.rows, &area_.tids[count_]);
        std::copy_n(unit.codes, unit.rows * layout_.dims, &area_.codes[count_ * layout_.dims]);
        count_ += unit.rows;
      });
      next = run.end();
    }
  }

  void send(uint64_t change) {
    client_.traffic.sent +=
        count_ * (layout_.dims + sizeof(RowCoefficients) + sizeof(format::Tid) + sizeof(uint32_t));
    const ipc::UploadRows request{meta_.slots(), std::exchange(count_, 0), change, meta_.rows,
                                  insist_ ? 1U : 0U};
    if (client_.call(request).outcome == Outcome::done) return;
    client_.owes_upload = false;
    throw ipc::ConnectionError(no_room, ipc::Cause::no_room);
  }

  ipc::Client& client_;
  Relation index_;
  format::Layout layout_;
  uint64_t since_;
  bool insist_;
  ipc::UploadArea area_;
  format::Meta meta_{};
  size_t count_ = 0;
};

ipc::IndexState state_of(Relation index, const format::Meta& meta, size_t dims, bool insist) {
  ipc::IndexState state{
      {this_database(), RelationGetRelid(index), compat::file_number(index), dims, meta.build_id},
      meta.change,
      meta.slots(),
      insist ? 1U : 0U,
      {}};
  pg([&] { compat::with_file_path(index, [&](const char* path) { state.path.assign(path); }); });
  return state;
}

std::vector<FoundBatch> take_batches(ipc::Client& client, std::span<const ScanRequest> requests,
                                     bool with_hints) {
  ipc::Cursor output = client.shared_area().output();
  std::vector<FoundBatch> batches;
  for (const ScanRequest& request : requests) {
    const ipc::BatchHead head = output.take<ipc::BatchHead>(1)[0];
    ipc::require(head.limit > request.from, "batch is empty");
    const std::span<const Candidate> candidates = output.take<Candidate>(head.count);
    const std::span<const format::Tid> hints =
        output.take<format::Tid>(with_hints ? head.count : 0);
    std::vector<Found> found(candidates.size());
    for (size_t i = 0; i < found.size(); ++i)
      found[i] = {candidates[i], with_hints ? hints[i] : format::Tid{}};
    batches.push_back({std::move(found), head.limit});
  }
  client.traffic.received += output.used();
  return batches;
}

}  // namespace

ipc::DatabaseId this_database() {
  return pg([] {
    HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
    if (row == nullptr) elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
    const TransactionId xmin = HeapTupleHeaderGetRawXmin(row->t_data);
    ReleaseSysCache(row);
    return ipc::DatabaseId{MyDatabaseId, xmin};
  });
}

std::vector<FoundBatch> scan_resident(ipc::Client& client, Relation index, const format::Meta& meta,
                                      size_t dims, std::span<const ScanRequest> requests,
                                      Urgency urgency, bool with_hints) {
  const bool insist = urgency != Urgency::if_convenient;
  const ScanRequest first = requests.empty() ? ScanRequest{{}, {}, 0, 1} : requests[0];
  const ipc::ScanIndex message{state_of(index, meta, dims, insist),
                               requests.size(),
                               first.segments.size(),
                               first.from,
                               first.wanted,
                               with_hints ? 1U : 0U};
  const Stopwatch trying;
  for (int uploads = 0;;) {
    ipc::Cursor input = client.shared_area().input();
    for (const ScanRequest& request : requests) {
      input.put(request.segments);
      input.put(request.codes);
    }
    client.traffic.sent += input.used();
    const ipc::Reply reply = client.call(message);
    if (reply.outcome == Outcome::done) return take_batches(client, requests, with_hints);
    if (reply.outcome == Outcome::stale) {
      Upload(client, index, dims, reply.position, insist).run();
      // More than one upload means that the copy is being evicted as fast as it loads.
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
  return std::ranges::count(client.shared_area().output().take<ipc::ResidentIndex>(reply.count),
                            RelationGetRelid(index), &ipc::ResidentIndex::index) > 0;
}

HeldRows read_resident(ipc::Client& client, Relation index, const format::Meta& meta, Range slots) {
  const ipc::ReadRows request{state_of(index, meta, meta.dims(), false), slots};
  ipc::require(client.call(request).outcome == Outcome::done, "the copy was evicted",
               ipc::Cause::no_room);
  ipc::Cursor output = client.shared_area().output();
  return {output.take<RowCoefficients>(slots.count), output.take<format::Tid>(slots.count),
          output.take<int8_t>(slots.count * meta.dims())};
}

}  // namespace pgexact::index
