#include "worker/device_queue.h"

#include <algorithm>

namespace pgexact {

DeviceQueue::Answer DeviceQueue::scan(IndexPart& part, std::span<const ScanRequest> requests) {
  Waiter waiter{nullptr, &part, requests};
  const bool alone = wait_turn(waiter);
  waiter.answer.alone = alone;
  return std::move(waiter.answer);
}

void DeviceQueue::change(const std::function<void()>& action) {
  Waiter waiter{&action};
  wait_turn(waiter);
}

void DeviceQueue::change_in_background(const std::function<void()>& action) {
  Waiter waiter{.action = &action, .is_request = false};
  wait_turn(waiter);
}

void DeviceQueue::add_counts(ipc::QueueCounts& total) {
  const std::lock_guard lock(mutex_);
  const auto waiting = static_cast<uint64_t>(std::ranges::count_if(queue_, &Waiter::is_request));
  total = {total.waiting + waiting, total.scans + counts_.scans, total.passes + counts_.passes,
           std::max(total.largest_pass, counts_.largest_pass)};
}

bool DeviceQueue::wait_turn(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  const bool came_alone = !busy_ && queue_.empty();
  queue_.push_back(&waiter);
  while (true) {
    waiter.wake.wait(lock, [&] { return waiter.done || !busy_; });
    if (waiter.done) break;
    const std::vector<Waiter*> turn = next_turn();
    busy_ = true;
    lock.unlock();
    run(turn);
    lock.lock();
    busy_ = false;
    // The next turn's caller wakes first, so that the device is idle as briefly as can be.
    const bool leaving = waiter.done || std::ranges::count(turn, &waiter) > 0;
    if (leaving && !queue_.empty()) queue_.front()->wake.notify_one();
    for (Waiter* served : turn) {
      served->done = true;
      served->wake.notify_one();
    }
  }
  if (waiter.failure) std::rethrow_exception(waiter.failure);
  return came_alone && queue_.empty();
}

// Picks a waiting change, unless it would be the second in a row to overtake; or else a pass.
std::vector<DeviceQueue::Waiter*> DeviceQueue::next_turn() {
  std::vector<Waiter*> turn;
  turn.reserve(most_merged);
  const auto change = std::ranges::find_if(queue_, [](Waiter* w) { return w->action != nullptr; });
  if (change != queue_.end() && !(changed_last_ && change != queue_.begin())) {
    turn.push_back(*change);
    queue_.erase(change);
  } else {
    const Waiter& first = *queue_.front();
    size_t room = most_merged;
    queue_.remove_if([&](Waiter* other) {
      if (other->part != first.part || other->requests.size() > room ||
          !can_share_pass(other->requests[0], first.requests[0])) {
        return false;
      }
      room -= other->requests.size();
      turn.push_back(other);
      return true;
    });
    ++counts_.passes;
    counts_.scans += most_merged - room;
    counts_.largest_pass = std::max(counts_.largest_pass, most_merged - room);
  }
  changed_last_ = turn[0]->action != nullptr;
  return turn;
}

void DeviceQueue::run(std::span<Waiter* const> waiters) {
  try {
    if (waiters[0]->action != nullptr) {
      (*waiters[0]->action)();
      return;
    }
    std::vector<ScanRequest> requests;
    for (const Waiter* waiter : waiters) {
      requests.insert(requests.end(), waiter->requests.begin(), waiter->requests.end());
    }
    std::vector<Batch> batches = waiters[0]->part->scan(requests);
    auto next = std::make_move_iterator(batches.begin());
    for (Waiter* waiter : waiters) {
      const auto end = next + std::ssize(waiter->requests);
      waiter->answer = {{std::exchange(next, end), end}, waiter == waiters[0]};
    }
  } catch (...) {
    for (Waiter* waiter : waiters) waiter->failure = std::current_exception();
  }
}

}  // namespace pgexact
