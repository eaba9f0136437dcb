// What all of a worker's connections share. Thread-safe.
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
  Worker(OpenedDevices opened, size_t pinned_limit);

  Device& first_device() const { return *devices_.front(); }
  ResidentIndexes& resident_indexes() { return indexes_; }
  Budget& pinned() { return pinned_; }

  void calibrate();
  void note_error(std::string_view error);
  ipc::Status status();

  std::atomic<uint64_t> connections = 0;

 private:
  Devices devices_;
  std::list<DeviceQueue> queues_;
  ResidentIndexes indexes_{queues_};
  Budget pinned_;
  std::mutex mutex_;
  ipc::Status status_{};  // but for what is counted elsewhere
};

}  // namespace pgexact
