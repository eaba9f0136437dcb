#include "worker/index_requests.h"

#include "ipc/upload.h"
#include "worker/options.h"

namespace pgexact {

using ipc::Outcome;
using ipc::Reply;
using ipc::require;

namespace {

// What says where to read or write is copied out of the segment before it is checked.
template <class T>
std::vector<T> own_copy(std::span<T> shared) {
  return {shared.begin(), shared.end()};
}

std::vector<SegmentQuery> take_segments(ipc::Cursor& input, size_t count) {
  std::vector<SegmentQuery> segments = own_copy(input.take<SegmentQuery>(count));
  uint32_t free_from = 0;
  for (const SegmentQuery& segment : segments) {
    require(segment.first_slot % slot_group == 0 && segment.first_slot >= free_from &&
                segment.end_slot >= segment.first_slot,
            "segments out of order");
    free_from = segment.end_slot;
  }
  return segments;
}

}  // namespace

Reply IndexRequests::on(const ipc::ScanIndex& scan) {
  require(lease_ == nullptr, "scan during an upload");
  ResidentIndexes::Lookup found = indexes_.find(scan.index);
  lease_ = std::move(found.lease);
  if (found.outcome != Outcome::done) return {found.outcome, found.change};

  ipc::Cursor input = transfer_.input();
  ipc::Cursor output = transfer_.output();
  const Stopwatch scanning;
  bool alone = false;
  // A pass at a time, so that other connections' scans get in between.
  for (size_t first = 0; first < scan.queries; first += DeviceQueue::most_merged) {
    if (first > 0) pause_();
    std::vector<std::vector<SegmentQuery>> segments(
        std::min(DeviceQueue::most_merged, scan.queries - first));
    std::vector<ScanRequest> requests;
    for (std::vector<SegmentQuery>& own : segments) {
      own = take_segments(input, scan.segments);
      requests.push_back(
          {own, input.take<int16_t>(own.size() * scan.index.key.dims), scan.from, scan.wanted});
      require(same_segments(requests[0], requests.back()), "queries differ in their segments");
    }
    const DeviceQueue::Answer answer = indexes_.scan(*found.copy, requests);
    alone = answer.alone;
    for (const Batch& batch : answer.batches) {
      output.take<ipc::BatchHead>(1)[0] = {batch.limit, batch.candidates.size()};
      output.put<Candidate>(batch.candidates);
      if (scan.with_tids == 0) continue;
      ResidentIndexes::find_tids(*found.copy, batch.candidates,
                                 output.take<format::Tid>(batch.candidates.size()).data());
    }
  }
  static const bool cores_to_spare = usable_cores() >= 4;
  const bool quick = alone && cores_to_spare && scanning.seconds() < 0.8 * ipc::longest_spin;
  return {Outcome::done, 0, 0, quick ? ipc::longest_spin : 0};
}

Reply IndexRequests::on(const ipc::UploadRows& upload) {
  require(lease_ != nullptr, "upload without a lease");
  const size_t dims = lease_->dims();
  const ipc::UploadArea area(transfer_.input(), dims);
  require(upload.count <= area.slots.size(), "data does not fit the shared area");
  const std::vector<uint32_t> slots = own_copy(area.slots.first(upload.count));
  for (const uint32_t slot : slots) require(slot < upload.slots, "slot out of range");
  transfer_.expect(upload.count * dims);
  const SlotRows rows{slots, area.coefficients.first(upload.count),
                      area.codes.first(upload.count * dims)};
  const bool written = lease_->write(upload.slots, rows, area.tids, upload.insist != 0);
  if (written && upload.change != 0) lease_->finish(upload.change, upload.rows);
  if (!written || upload.change != 0) lease_.reset();
  return {written ? Outcome::done : Outcome::no_room};
}

Reply IndexRequests::on(const ipc::ReadRows& read) {
  ipc::Cursor output = transfer_.output();
  const std::span<RowCoefficients> coefficients = output.take<RowCoefficients>(read.slots.count);
  format::Tid* tids = output.take<format::Tid>(read.slots.count).data();
  int8_t* codes = output.take<int8_t>(read.slots.count * read.index.key.dims).data();
  return {indexes_.read(read.index, read.slots.first, coefficients, tids, codes) ? Outcome::done
                                                                                 : Outcome::stale};
}

Reply IndexRequests::on(const ipc::EvictIndex& evict) {
  return {Outcome::done, 0, indexes_.evict(evict.database, evict.index) ? 1U : 0U};
}

Reply IndexRequests::on(const ipc::ListIndexes& list) {
  indexes_.sweep();
  const std::vector<ipc::ResidentIndex> listed = indexes_.list(list.database);
  transfer_.output().put<ipc::ResidentIndex>(listed);
  return {Outcome::done, 0, listed.size()};
}

}  // namespace pgexact
