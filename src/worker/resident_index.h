// One index as the worker caches it. Only ResidentIndexes uses this.
#pragma once

#include <shared_mutex>

#include "ipc/row_area.h"
#include "util/stopwatch.h"
#include "worker/homes.h"
#include "worker/index_parts.h"

namespace pgexact {

struct ResidentIndex {
  // The queues are the devices that homes are numbered by, with the host's last.
  ResidentIndex(const ipc::IndexState& state, std::span<DeviceQueue* const> all_queues,
                ThreadPool& waiters);

  size_t columns() const { return id.filter_columns + 1; }
  ipc::RowArea rows_in(ipc::Cursor area) const {
    return {area, codec->row_size(), id.filter_columns};
  }

  // Allocates the slots of these homes, of which those before `allocated_homes` have parts.
  void grow(std::span<const Home> wanted, const std::string& spill_folder);

  size_t planned_slots() const;
  size_t spilled_bytes() const;  // that it has in files, or will have
  // What it has allocated there, and what it has yet to.
  size_t bytes_on(size_t device) const;
  size_t promised_on(size_t device) const;

  const ipc::IndexId id;
  const ipc::Text<128> path;
  const std::span<DeviceQueue* const> queues;
  const std::unique_ptr<const Codec> codec;
  IndexParts parts;
  size_t allocated_homes = 0;  // for the lease's holder

  std::shared_mutex tids_mutex;
  std::vector<Tid> tids;  // by slot

  // Guarded by the owner's mutex.
  std::vector<Home> homes;  // of its slots, in order
  size_t first_slots = 0;   // that it was placed with
  size_t capacity = 0;      // those that are allocated
  int64_t file_bytes = 0;   // the most seen
  uint64_t change = 0;
  uint64_t rows = 0;
  bool leased = false;
  bool may_improve = false;
  Stopwatch lease_age;
  Stopwatch since_update;
  Stopwatch idle;
  uint64_t scans = 0;
  uint64_t passes = 0;
  ShortCodeCounts short_codes;

 private:
  size_t slot_bytes_on(size_t device, Range slots) const;
};

}  // namespace pgexact
