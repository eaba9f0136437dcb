// What all of a worker's connections share.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "worker/residency.h"

namespace pgexact {

class Worker {
 public:
  Worker(std::vector<std::unique_ptr<Device>> devices, size_t pinned_limit)
      : pinned_(pinned_limit) {
    for (std::unique_ptr<Device>& device : devices) cards_.emplace_back(std::move(device));
  }

  const std::list<Card>& cards() const { return cards_; }
  Residency& residency() { return residency_; }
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
  std::list<Card> cards_;
  Residency residency_{cards_};
  Budget pinned_;
  std::mutex mutex_;
  std::string last_error_;
};

}  // namespace pgexact
