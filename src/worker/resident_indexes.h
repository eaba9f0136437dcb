// The indexes that the worker holds, on whichever devices have room. Thread-safe.
//
// A resident index is a cache of index pages as of some change count. One connection at a time
// brings it up to date, under a lease, and the count advances only when that is complete. Searches
// that need no newer count go on meanwhile: a slot that their snapshots can see does not change.
#pragma once

#include <condition_variable>
#include <list>

#include "worker/resident_index.h"

namespace pgexact {

class ResidentIndexes {
 public:
  using Index = ResidentIndex;

  // The right to update a resident index. Dropping it unfinished leaves the old change count.
  class Lease {
   public:
    Lease(ResidentIndexes& owner, std::shared_ptr<Index> index)
        : owner_(owner), index_(std::move(index)) {}
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    ipc::RowArea rows_in(ipc::Cursor area) const;
    // False, and the index is evicted, if there is no room for that many slots.
    bool reserve(size_t slots, ipc::WhenFull when_full);
    void write(std::span<const uint32_t> slots, const EncodedRows& rows,
               std::span<const uint64_t> values);
    void finish(uint64_t change, uint64_t rows);

   private:
    ResidentIndexes& owner_;
    std::shared_ptr<Index> index_;
  };

  struct Lookup {
    ipc::Outcome outcome;
    std::shared_ptr<Index> index{};  // if done
    std::unique_ptr<Lease> lease{};  // if stale
    uint64_t change = 0;             // the count that it has
  };

  // `host`, if not null, takes what the devices have no kernel or no room for. Codes that
  // fit nowhere go to files in `spill_folder`, unless that is empty.
  ResidentIndexes(std::list<DeviceQueue>& devices, DeviceQueue* host,
                  std::string spill_folder = "");

  // Makes an empty resident index at first use. Waits briefly for another connection's update. An
  // index that is being written fast may be behind by up to `lag` changes.
  Lookup find(const ipc::IndexState& wanted, uint64_t lag = 0);

  static const Codec& codec_of(const Index& index);
  DeviceQueue::Answer scan(Index& index, std::span<const ScanRequest> requests, const Pause& pause);
  static void find_tids(Index& index, std::span<const Candidate> candidates, Tid* out);

  // Fills a RowArea. False unless the index is resident and that new.
  bool read(const ipc::IndexState& wanted, Range slots, ipc::Cursor out);

  // True if the index was resident.
  bool evict(uint32_t database, uint32_t oid);
  // Makes room for a job by evicting the device's least recently used index, unless all are in use.
  bool evict_oldest(const DeviceQueue& device);
  // Evicts the indexes whose files were removed or cut, as DROP, REINDEX, TRUNCATE and VACUUM do.
  // It also evicts spilled ones if their disk is nearly full or they would now fit in memory, and
  // lets improve() try again where memory was lacking.
  void sweep();
  // Takes a step towards short codes for an index that has changed. False if there was none to
  // take. One thread at a time may call this.
  bool improve();

  // After a SpillFileError: evicts every spilled index, and spills none for a while.
  void stop_spilling();

  ipc::Refusal latest_refusal();
  std::vector<ipc::IndexStatus> list(ipc::DatabaseId database);
  DeviceQueue& emptiest_device();

 private:
  using List = std::list<std::shared_ptr<Index>>;

  List::iterator position_of(const ipc::IndexId& id);
  std::shared_ptr<Index> create(const ipc::IndexState& wanted);
  List evictable(const Index& index, ipc::WhenFull when_full) const;
  size_t room_on(size_t device, const List& victims) const;
  bool evict_for(size_t device, size_t bytes, List victims);
  std::vector<Room> rooms_for(const Index& index, const List& victims) const;
  bool would_fit(const Index& index) const;
  std::vector<Home> spill(const Index& index, const SlotsToPlace& slots, const Room& host);
  bool place(Index& index, size_t slots, ipc::WhenFull when_full);
  bool extend_last_home(Index& index, size_t slots, ipc::WhenFull when_full);

  std::vector<DeviceQueue*> queues_;  // the devices', and then the host's if there is one
  size_t device_count_;
  std::string spill_folder_;
  ThreadPool waiters_;
  std::mutex mutex_;
  std::condition_variable lease_ended_;
  ipc::Refusal refusal_;
  Stopwatch since_refusal_;
  std::optional<Stopwatch> since_disk_failure_;
  List indexes_;  // least recently used first
};

}  // namespace pgexact
