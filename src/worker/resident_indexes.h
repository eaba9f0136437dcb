// The worker's cache of indexes, as a connection sees it. Thread-safe.
//
// It joins the parts that do the work: IndexTable finds an index, IndexPlacer gives it memory,
// IndexLease updates it, and upkeep.h looks after it in the background. Locks are taken in the
// order placer, table, index, and none of the last two is held while a device works.
#pragma once

#include "worker/index_lease.h"

namespace pgexact {

class ResidentIndexes {
 public:
  struct Lookup {
    ipc::Outcome outcome;                    // done, stale, busy or no_room
    uint64_t change = 0;                     // the count that the index has
    std::shared_ptr<ResidentIndex> index{};  // if done
    std::optional<IndexLease> lease{};       // if stale
  };

  // As IndexPlacer takes them.
  ResidentIndexes(std::list<DeviceQueue>& devices, DeviceQueue* host, std::string spill_folder = "")
      : placer_(table_, devices, host, std::move(spill_folder)) {}

  // Makes an empty resident index at first use. Waits briefly for another connection's update. An
  // index that is being written fast may be behind by up to `lag` changes.
  Lookup find(const ipc::IndexState& wanted, uint64_t lag = 0);
  // The database's indexes that have been loaded, least recently used first.
  std::vector<ipc::IndexStatus> list(ipc::DatabaseId database) const;
  // True if the index was resident.
  bool evict(uint32_t database, uint32_t oid);
  // After a SpillFileError: evicts every spilled index, and spills none for a while.
  void stop_spilling();

  IndexTable& table() { return table_; }
  IndexPlacer& placer() { return placer_; }

 private:
  IndexTable table_;
  IndexPlacer placer_;
};

}  // namespace pgexact
