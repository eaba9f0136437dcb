// What all of a worker's connections share: the devices, their queues, the resident indexes and the
// status. Thread-safe, and must outlive every connection. It holds only caches.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string_view>

#include "worker/devices.h"
#include "worker/resident_indexes.h"

namespace pgexact {

class Worker {
 public:
  Worker(OpenedDevices opened, size_t pinned_limit, std::string spill_folder = "");

  Device& first_device() const { return *devices_.front(); }
  // A cpu device, which takes whatever the others do not.
  DeviceQueue& host() { return host_queue_ ? *host_queue_ : queues_.front(); }
  GraphDevice& graphs();
  ResidentIndexes& resident_indexes() { return indexes_; }
  Budget& pinned() { return pinned_; }

  void calibrate();
  void note_error(std::string_view error);
  ipc::Status status();

  std::atomic<uint64_t> connections = 0;

 private:
  Devices devices_;
  std::unique_ptr<Device> host_;  // null if the devices are cpu ones
  std::list<DeviceQueue> queues_;
  std::unique_ptr<DeviceQueue> host_queue_;
  ResidentIndexes indexes_;
  Budget pinned_;
  std::mutex mutex_;
  ipc::Status status_{};  // without the live counts, which status() adds
};

}  // namespace pgexact
