// What all of a worker's connections share.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/device.h"

namespace pgexact {

class Worker {
 public:
  Worker(std::unique_ptr<Device> device, size_t pinned_limit)
      : device_(std::move(device)), pinned_(pinned_limit) {}

  Device& device() { return *device_; }
  Budget& pinned() { return pinned_; }

  void note_error(std::string_view error) {
    const std::lock_guard lock(mutex_);
    last_error_ = error;
  }
  std::string last_error() {
    const std::lock_guard lock(mutex_);
    return last_error_;
  }

 private:
  std::unique_ptr<Device> device_;
  Budget pinned_;
  std::mutex mutex_;
  std::string last_error_;
};

}  // namespace pgexact
