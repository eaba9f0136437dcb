// Carries out what placement.h decides: it reads the devices' and the indexes' memory, evicts, and
// gives an index its homes. Thread-safe.
//
// One placement runs at a time, so that no memory is promised twice. Searches of resident indexes
// never wait for it.
#pragma once

#include "worker/index_table.h"
#include "worker/spill_folder.h"

namespace pgexact {

class IndexPlacer {
 public:
  // `host`, if not null, takes what the devices have no kernel or no room for. An empty
  // `spill_folder` forbids spilling. The table and the queues must outlive the placer.
  IndexPlacer(IndexTable& table, std::list<DeviceQueue>& devices, DeviceQueue* host,
              std::string spill_folder);

  // Finds the index in the table, or else adds it, empty and with homes for its slots. Null if
  // there is no room.
  IndexTable::Index admit(const ipc::IndexState& wanted);
  // For the holder of its lease: gives the index homes for so many slots. False if there is no
  // room.
  bool plan_growth(ResidentIndex& index, size_t slots, ipc::WhenFull when_full);
  // Makes room for a job by evicting the device's least recently used index, unless all are in use.
  bool evict_oldest(const DeviceQueue& device);
  // Whether a spilled index would need no file if it were loaded again, in place of the indexes
  // that have long been idle.
  bool would_fit_in_memory(const ResidentIndex& index) const;

  // The device with the most free memory, for a job.
  DeviceQueue& emptiest_device() const {
    return **std::ranges::max_element(devices(), {}, &DeviceQueue::free_bytes);
  }

  void note_failed_allocation(const ResidentIndex& index);
  ipc::Refusal latest_refusal() const;

  IndexTable& table() { return table_; }
  SpillFolder& spill_folder() { return spill_folder_; }
  std::span<DeviceQueue* const> devices() const {
    return std::span(queues_).first(queues_.size() - (has_host_ ? 1 : 0));
  }
  bool has_host() const { return has_host_; }

 private:
  struct Snapshot;

  Snapshot snapshot(const ResidentIndex& placed, double least_idle_seconds) const;
  Placement place_slots(const Snapshot& now, const ResidentIndex& index, size_t count);
  void apply(const Snapshot& now, const Placement& placement, ResidentIndex& index,
             std::vector<Home> kept);
  void note_shortage(const ResidentIndex& index, ipc::Shortage shortage);

  IndexTable& table_;
  std::vector<DeviceQueue*> queues_;  // the devices', and then the host's if there is one
  const bool has_host_;
  ThreadPool waiters_;
  SpillFolder spill_folder_;
  std::mutex placing_;

  mutable std::mutex refusal_mutex_;
  ipc::Refusal refusal_;
  Stopwatch since_refusal_;
};

}  // namespace pgexact
