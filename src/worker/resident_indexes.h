// The copies of indexes that the worker holds, on whichever devices have room.
//
// A copy is a cache of index pages as of some change count. One connection at a time brings it up
// to date, under a lease, and the count advances only when that is complete. Scans that need no
// newer count go on meanwhile: a slot that their snapshots can see does not change.
#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "format/v1/pages.h"
#include "ipc/protocol.h"
#include "util/stopwatch.h"
#include "worker/device_queue.h"

namespace pgexact {

// A device, and the queue in front of its replicas.
struct Card {
  explicit Card(std::unique_ptr<Device> opened) : device(std::move(opened)) {}

  std::unique_ptr<Device> device;
  DeviceQueue queue;
};

class ResidentIndexes {
 public:
  struct Copy;

  // The right to update a copy. Dropping it unfinished leaves the copy at its old count.
  class Lease {
   public:
    Lease(ResidentIndexes& owner, std::shared_ptr<Copy> copy)
        : owner_(owner), copy_(std::move(copy)) {}
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    size_t dims() const;
    // False if the device has no room for `slots`.
    bool write(size_t slots, const SlotRows& rows, std::span<const format::Tid> tids, bool insist);
    void finish(uint64_t change, uint64_t rows);

   private:
    ResidentIndexes& owner_;
    std::shared_ptr<Copy> copy_;
  };

  struct Lookup {
    ipc::Outcome outcome;
    std::shared_ptr<Copy> copy{};    // if done
    std::unique_ptr<Lease> lease{};  // if stale
    uint64_t change = 0;             // if stale: the count that the copy has
  };

  explicit ResidentIndexes(std::list<Card>& cards) : cards_(cards) {}

  // Makes an empty copy at first use. Waits briefly for another connection's update.
  Lookup find(const ipc::IndexState& index);
  DeviceQueue::Answer scan(Copy& copy, std::span<const ScanRequest> requests);

  static void find_tids(Copy& copy, std::span<const Candidate> candidates, format::Tid* out);

  // False if there is no copy that is this new.
  bool read(const ipc::IndexState& index, size_t first_slot,
            std::span<RowCoefficients> coefficients, format::Tid* tids, int8_t* codes);

  // True if there was one.
  bool evict(uint32_t database, uint32_t index);
  // Frees the least recently used copy on a card, for a job. False if there is none.
  bool evict_oldest(const Card& card);
  // Drops the copies whose files were removed or emptied: DROP, REINDEX and TRUNCATE do that.
  void sweep();

  std::vector<ipc::ResidentIndex> list(ipc::DatabaseId database);
  Card& emptiest_card();

 private:
  std::shared_ptr<Copy> create(const ipc::IndexState& index);
  bool make_room(Card& card, size_t bytes, const Copy* spared, bool insist);

  std::list<Card>& cards_;
  std::mutex mutex_;
  std::condition_variable lease_ended_;
  std::list<std::shared_ptr<Copy>> copies_;  // least recently used first
};

}  // namespace pgexact
