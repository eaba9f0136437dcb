#include "worker/index_requests.h"

#include "util/host_limits.h"
#include "worker/upkeep.h"

namespace pgexact {

using ipc::Outcome;
using ipc::Reply;
using ipc::require;

namespace {

std::vector<Range> take_ranges(ipc::Cursor& input, size_t count) {
  std::vector<Range> ranges = input.copy<Range>(count);
  size_t free_from = 0;
  for (const Range range : ranges) {
    require(range.first % slot_group == 0 && range.first >= free_from &&
                std::max(range.first, range.count) <= max_slots,
            "slot ranges out of order");
    free_from = range.end();
  }
  return ranges;
}

}  // namespace

Reply IndexRequests::on(const ipc::ScanIndex& scan) {
  require(!lease_, "scan during an upload");
  ResidentIndexes::Lookup found = indexes_.find(scan.index, scan.lag);
  if (found.lease) lease_.emplace(std::move(*found.lease));
  if (found.outcome != Outcome::done) return {found.outcome, found.change};

  ipc::Cursor input = transfer_.input();
  ipc::Cursor output = transfer_.output();
  const std::vector<Range> ranges = take_ranges(input, scan.ranges);
  const SlotMask mask{input.take<uint32_t>(scan.mask_words)};
  const std::vector<SieveStep> steps = input.copy<SieveStep>(scan.sieve_steps);
  const Sieve sieve{steps, input.take<uint64_t>(scan.sieve_words)};
  require(sieve.is_valid(scan.index.id.filter_columns + 1), "sieve out of range");
  const size_t query_bytes = ranges.size() * scan.tokens * found.index->codec().query_size();
  const Stopwatch scanning;
  bool alone = false;
  // A pass at a time, so that other connections' scans get in between.
  for (size_t first = 0; first < scan.queries; first += DeviceQueue::most_merged) {
    if (first > 0) pause_();
    std::vector<ScanRequest> requests(std::min(DeviceQueue::most_merged, scan.queries - first));
    for (ScanRequest& request : requests) {
      request = {
          ranges, input.take<std::byte>(query_bytes), scan.from, scan.wanted, mask, scan.enough,
          sieve};
      request.recall = scan.recall;
    }
    const DeviceQueue::Answer answer = found.index->scan(requests, pause_);
    alone = answer.alone;
    for (const Batch& batch : answer.batches) {
      output.take<ipc::BatchHead>(1)[0] = {batch.limit, batch.candidates.size(), batch.short_codes,
                                           batch.kept, batch.recall};
      output.put<Candidate>(batch.candidates);
      if (scan.with_tids == 0) continue;
      found.index->find_tids(batch.candidates, output.take<Tid>(batch.candidates.size()).data());
    }
  }
  static const bool cores_to_spare = usable_cores() >= 4;
  const bool quick = alone && cores_to_spare && scanning.seconds() < 0.8 * ipc::longest_spin;
  return {Outcome::done, found.change, 0, quick ? ipc::longest_spin : 0};
}

Reply IndexRequests::on(const ipc::UploadRows& upload) {
  require(lease_.has_value(), "upload without a lease");
  const ipc::RowArea area = lease_->rows_in(transfer_.input());
  require(upload.count <= area.slots.size(), "data does not fit the shared area");
  const std::vector<uint32_t> slots(area.slots.data(), area.slots.data() + upload.count);
  for (const uint32_t slot : slots) require(slot < upload.slots, "slot out of range");
  transfer_.prepare_copy(upload.count * area.rows.size.code);
  const bool written = lease_->reserve(upload.slots, upload.when_full);
  if (written)
    lease_->write(slots, area.rows.rows(upload.count), area.values_of({0, upload.count}));
  if (written && upload.change != 0) lease_->finish(upload.change, upload.rows);
  if (!written || upload.change != 0) lease_.reset();
  return {written ? Outcome::done : Outcome::no_room};
}

Reply IndexRequests::on(const ipc::ReadRows& read) {
  const IndexTable::Index index = indexes_.table().find(read.index.id);
  const bool is_read = index && index->read(read.index.change, read.slots, transfer_.output());
  return {is_read ? Outcome::done : Outcome::stale};
}

Reply IndexRequests::on(const ipc::EvictIndex& evict) {
  return {Outcome::done, 0, indexes_.evict(evict.database, evict.index) ? 1U : 0U};
}

Reply IndexRequests::on(const ipc::ListIndexes& list) {
  sweep(indexes_);
  const std::vector<ipc::IndexStatus> listed = indexes_.list(list.database);
  transfer_.output().put<ipc::IndexStatus>(listed);
  return {Outcome::done, 0, listed.size()};
}

Reply IndexRequests::on(const ipc::ListRecall& list) {
  sweep(indexes_);
  std::vector<ipc::RecallStatus> listed;
  for (const IndexTable::Index& index : indexes_.table().all()) {
    if (index->id().database != list.database) continue;
    std::ranges::copy(index->recall_status(), std::back_inserter(listed));
  }
  transfer_.output().put<ipc::RecallStatus>(listed);
  return {Outcome::done, 0, listed.size()};
}

}  // namespace pgexact
