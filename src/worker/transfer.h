// The worker's side of a connection's shared area, for that connection's thread alone. Its input is
// pinned once enough bytes have moved, and stays pinned until the connection closes.
#pragma once

#include "ipc/shared_area.h"
#include "worker/worker.h"

namespace pgexact {

class Transfer {
 public:
  Transfer(Worker& worker, const ipc::Descriptor& memory) : worker_(worker), shared_area_(memory) {}

  ipc::Cursor input() const { return shared_area_.input(); }
  ipc::Cursor output() const { return shared_area_.output(); }

  // Call before copying `bytes` to a device. Past the budget, copies stay unpinned.
  void prepare_copy(size_t bytes) {
    moved_ += bytes;
    if (pin_ || moved_ < bytes_before_pinning) return;
    moved_ = 0;
    Budget::Share share = worker_.pinned().try_take(ipc::input_bytes);
    if (share) pin_ = worker_.first_device().pin(shared_area_.input_area());
    if (pin_) share_ = std::move(share);
  }

 private:
  // Pinning costs milliseconds, which only a connection that moves this much earns back.
  static constexpr size_t bytes_before_pinning = 2 * ipc::input_bytes;

  Worker& worker_;
  ipc::SharedArea shared_area_;
  size_t moved_ = 0;
  Budget::Share share_;
  std::shared_ptr<void> pin_;
};

}  // namespace pgexact
