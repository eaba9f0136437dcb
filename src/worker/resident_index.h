// One index as the worker caches it: a copy of its code pages as of some change count. Thread-safe.
//
// One connection at a time brings it up to date, under a lease, and the count advances only when
// that is complete. Searches that need no newer count go on meanwhile, since a slot that their
// snapshots can see does not change. An evicted index stays usable for those who still hold it, and
// frees its memory when the last of them lets go.
#pragma once

#include <condition_variable>
#include <shared_mutex>

#include "ipc/row_area.h"
#include "util/stopwatch.h"
#include "worker/index_parts.h"
#include "worker/placement.h"

namespace pgexact {

class ResidentIndex {
 public:
  enum class Access {
    granted,  // it is new enough to search
    leased,   // it is behind, and the caller now has the lease
    busy,     // it is behind, and another connection has had the lease for too long to wait
    retry,  // the caller has waited for another's lease, or the index was evicted: look it up again
  };

  // Homes number their devices by `queues`, in which the host comes last. Those and `waiters`, the
  // threads that wait for several devices at once, must outlive the index.
  ResidentIndex(const ipc::IndexState& state, std::span<DeviceQueue* const> queues,
                ThreadPool& waiters);

  const ipc::IndexId& id() const { return id_; }
  std::string_view path() const { return path_.view(); }
  const Codec& codec() const { return *codec_; }
  ipc::RowArea rows_in(ipc::Cursor area) const {
    return {area, codec_->row_size(), id_.filter_columns};
  }

  // Searching.

  // Counts as a use. An index that is being written fast may be behind by up to `lag` changes. Also
  // returns the change count that it has.
  std::pair<Access, uint64_t> request_access(const ipc::IndexState& wanted, uint64_t lag);
  DeviceQueue::Answer scan(std::span<const ScanRequest> requests, const Pause& pause);
  void find_tids(std::span<const Candidate> candidates, Tid* out) const;
  // Fills a RowArea. False unless the index has that change count.
  bool read(uint64_t change, Range slots, ipc::Cursor out) const;

  // Updating: only for the holder of the lease, through IndexLease.

  size_t capacity() const;  // the slots that are allocated
  // Allocates all the slots of its homes. Throws std::bad_alloc, after which it must be evicted.
  void allocate(const std::string& spill_folder);
  void write(std::span<const uint32_t> slots, const EncodedRows& rows,
             std::span<const uint64_t> values);
  void finish_update(uint64_t change, uint64_t rows);
  void end_lease();

  // Placement.

  SlotsToPlace slots_to_place(size_t count) const;
  std::vector<Home> homes() const;
  // The homes that it had may only have been followed by others, or the last lengthened.
  void set_homes(std::vector<Home> homes);
  // It is evictable unless it is leased, or was used within so many seconds.
  Footprint footprint(double least_idle_seconds) const;
  // Added slots go wherever there is room, so an index that has doubled is better placed anew.
  bool has_outgrown_placement(size_t slots, bool has_several_devices) const;
  void mark_evicted();

  // Upkeep.

  // Whether its file has been removed or cut, as by DROP, REINDEX and TRUNCATE.
  bool has_lost_file();
  // The next step towards complete short codes, as ShortCodedPart::improve() returns it. One thread
  // at a time may call this. It does nothing until an update or retry_short_codes().
  std::function<void()> improve();
  // Lets improve() try again if it last lacked memory.
  void retry_short_codes();

  bool is_loaded() const;  // whether its first update is complete
  // `has_host` is as in MemoryState.
  ipc::IndexStatus status(bool has_host) const;
  // For the targets that were used last.
  std::vector<ipc::RecallStatus> recall_status() const;

 private:
  size_t columns() const { return id_.filter_columns + 1; }
  size_t slot_bytes_on(size_t device, Range slots) const;
  size_t allocated_bytes_on(size_t device) const;
  void count_recall(double target, const RecallReport& report);

  const ipc::IndexId id_;
  const ipc::Text<128> path_;
  const std::span<DeviceQueue* const> queues_;
  const std::unique_ptr<const Codec> codec_;
  IndexParts parts_;
  size_t allocated_homes_ = 0;  // only the lease's holder uses it
  std::atomic<bool> may_improve_ = false;

  mutable std::shared_mutex tids_mutex_;
  std::vector<Tid> tids_;  // by slot

  mutable std::mutex mutex_;  // guards all that follows, and is never held while a device works
  std::condition_variable lease_ended_;
  std::vector<Home> homes_;
  size_t first_slots_ = 0;  // that it was first placed with
  size_t capacity_ = 0;
  int64_t file_bytes_;  // the largest size that its file was seen to have
  uint64_t change_ = 0;
  uint64_t rows_ = 0;
  bool is_leased_ = false;
  bool is_evicted_ = false;
  Stopwatch lease_age_;
  Stopwatch since_update_;
  Stopwatch idle_;
  uint64_t scans_ = 0;
  uint64_t passes_ = 0;
  ShortCodeCounts short_codes_;
  std::vector<ipc::RecallStatus> recall_;  // the last used comes first
};

}  // namespace pgexact
