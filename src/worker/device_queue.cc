#include "worker/device_queue.h"

#include <algorithm>

#include "util/stopwatch.h"

namespace pgexact {
namespace {

// How often a waiting search calls its Pause, which notices a backend that has gone.
constexpr std::chrono::milliseconds pause_interval{10};
// Selecting so many candidates is about as much work as another query.
constexpr size_t wanted_per_vector = 1024;
// A search overtakes a pass over its own part if it is this many times lighter.
constexpr size_t overtaking_ratio = 4;
// Making a part's first short codes gets this many turns for each one that its searches get.
constexpr double most_kept_turns = 4;

// It never ends, since the pass is over sooner than a turn would be.
class BriefTurn final : public Turn {
 public:
  explicit BriefTurn(size_t company) : company_(company) {}
  size_t company() const override { return company_; }

 private:
  size_t company_;
};

}  // namespace

// One pass, which runs in the thread of the first of its members.
class DeviceQueue::Pass final : public Turn {
 public:
  Pass(DeviceQueue& queue, std::vector<Waiter*> members)
      : queue_(queue), members_(std::move(members)), leader_(*members_[0]) {}

  // Gives each member its answer or the failure. The lock is released meanwhile.
  void run(Lock& lock) {
    std::vector<Batch> batches;
    std::exception_ptr failure;
    try {
      queue_.passes_.push_back(this);
      lock.unlock();
      std::vector<ScanRequest> requests;
      for (const Waiter* member : members_)
        requests.insert(requests.end(), member->requests.begin(), member->requests.end());
      for (ScanRequest& request : requests) request.turn = this;
      batches = leader_.part->scan(requests);
      auto next = std::make_move_iterator(batches.begin());
      for (Waiter* member : members_) {
        const auto end = next + std::ssize(member->requests);
        member->answer = {{std::exchange(next, end), end}, member == &leader_};
      }
    } catch (...) {
      failure = std::current_exception();
    }
    if (!lock) lock.lock();
    queue_.passes_.remove(this);
    for (Waiter* member : members_) member->failure = failure ? failure : member->failure;
  }

  // It releases the lock first, since the next pass needs that to begin.
  void wake_members(Lock& lock) {
    std::vector<std::shared_ptr<std::condition_variable>> sleepers;
    for (Waiter* member : members_) member->done = true;
    for (const Waiter* member : std::span(members_).subspan(1)) sleepers.push_back(member->wake);
    lock.unlock();
    for (const auto& sleeper : sleepers) sleeper->notify_one();
  }

  // Whether the other call must wait for this pass to end. A sieved search skips most rows, so it
  // need not be lighter to overtake one that is not sieved.
  bool blocks(const Waiter& other) const {
    if (other.part != leader_.part) return false;
    if (other.action != nullptr) return true;
    if (queue_.ending_ == this) return false;
    return std::ranges::none_of(members_, [&](const Waiter* member) {
      const bool skips_more = other.weight.is_sieved && !member->weight.is_sieved;
      return other.weight.vectors * (skips_more ? 1 : overtaking_ratio) <= member->weight.vectors;
    });
  }

  bool is_over() override {
    if (is_over_ || monotonic_seconds() < next_check_) return is_over_;
    const std::lock_guard lock(queue_.mutex_);
    next_check_ = monotonic_seconds() + queue_.turn_ / 4;
    ++queue_.progress_;
    call_pause(leader_);
    if (is_abandoned() || queue_.ending_ == this || queue_.next_waiter() != nullptr)
      is_over_ = true;
    return is_over_;
  }

  // If the pass then runs for another turn, it queues again as one that has yielded.
  void let_next_begin() override {
    const std::lock_guard lock(queue_.mutex_);
    if (is_over_ || queue_.ending_ != nullptr || queue_.queue_.empty()) return;
    queue_.ending_ = this;
    ++queue_.brief_passes_;
    next_check_ = monotonic_seconds() + queue_.turn_;
    queue_.hand_over();
  }

  // Gives up the device, or the place beside it.
  void step_aside() {
    if (queue_.ending_ == this) {
      queue_.ending_ = nullptr;
      queue_.end_brief_pass();
      if (queue_.holder_ != nullptr) return;
    }
    queue_.hand_over();
  }

  void yield() override {
    Lock lock(queue_.mutex_);
    if (!is_abandoned()) {
      queue_.queue_.push_back(&leader_);
      leader_.has_yielded = true;
      queue_.new_work_seconds_ = 0;
      step_aside();
      queue_.wait(leader_, lock);
    }
    if (is_abandoned()) std::rethrow_exception(leader_.failure);
    is_over_ = false;
    next_check_ = monotonic_seconds() + queue_.turn_;
  }

 private:
  bool is_abandoned() const {
    return std::ranges::all_of(members_, [](const Waiter* one) { return one->failure != nullptr; });
  }

  DeviceQueue& queue_;
  const std::vector<Waiter*> members_;
  Waiter& leader_;
  std::atomic<bool> is_over_ = false;
  std::atomic<double> next_check_ = monotonic_seconds() + queue_.turn_;
};

DeviceQueue::Answer DeviceQueue::scan(IndexPart& part, std::span<const ScanRequest> requests,
                                      size_t tokens, const Pause& pause) {
  if (requests.size() == 1 && (requests[0].recall.is_set() || has_sieves(requests))) {
    if (std::optional<Answer> answer = scan_if_brief(part, requests[0])) return std::move(*answer);
  }
  Waiter waiter{.part = &part, .requests = requests, .pause = &pause};
  for (const ScanRequest& one : requests)
    waiter.weight.vectors += tokens + one.wanted / wanted_per_vector;
  waiter.weight.is_sieved = has_sieves(requests);
  serve(waiter);
  return std::move(waiter.answer);
}

// Waking the members of a shared pass and waiting for its slowest thread would take longer than a
// brief search does.
std::optional<DeviceQueue::Answer> DeviceQueue::scan_if_brief(IndexPart& part,
                                                              ScanRequest request) {
  const size_t most = device_.scans().most_brief_passes();
  if (most == 0) return {};
  Lock lock(mutex_);
  brief_pass_ended_.wait(lock, [&] { return brief_passes_ < most || is_changing(); });
  if (is_changing()) {
    brief_pass_ended_.notify_one();  // in place of the pass that this one will not make
    return {};
  }
  BriefTurn turn(brief_passes_++ + passes_.size());
  request.turn = &turn;
  lock.unlock();
  std::optional<Answer> answer;
  std::exception_ptr failure;
  try {
    if (part.is_brief(request)) answer = {part.scan({&request, 1}), true};
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  end_brief_pass();
  if (answer) {
    count_pass(1);
    answer->alone = turn.company() == 0 && brief_passes_ == 0 && holder_ == nullptr;
  }
  if (failure) std::rethrow_exception(failure);
  return answer;
}

void DeviceQueue::end_brief_pass() {
  --brief_passes_;
  if (is_changing()) holder_->wake->notify_one();
  brief_pass_ended_.notify_one();
}

void DeviceQueue::change(const std::function<void()>& action) {
  Waiter waiter{.action = &action};
  serve(waiter);
}

void DeviceQueue::change_in_background(const std::function<void()>& action) {
  Waiter waiter{.action = &action, .counts_as_waiting = false};
  serve(waiter);
}

bool DeviceQueue::may_keep_device(const IndexPart& part, double seconds) {
  const std::lock_guard lock(mutex_);
  return seconds <= most_kept_turns * turn_ && std::ranges::all_of(queue_, [&](const Waiter* one) {
           return one->action == nullptr && one->part == &part;
         });
}

void DeviceQueue::grow(IndexPart& part, size_t slots) {
  const std::function<void()> action = [&] { part.grow(slots); };
  Waiter waiter{.action = &action, .part = &part};
  serve(waiter);
}

void DeviceQueue::add_counts(ipc::QueueCounts& total) {
  const std::lock_guard lock(mutex_);
  const auto waiting =
      static_cast<uint64_t>(std::ranges::count_if(queue_, &Waiter::counts_as_waiting));
  total = {total.waiting + waiting, total.scans + counts_.scans, total.passes + counts_.passes,
           std::max(total.largest_pass, counts_.largest_pass)};
}

void DeviceQueue::serve(Waiter& waiter) {
  Lock lock(mutex_);
  const bool found_idle = holder_ == nullptr && ending_ == nullptr;
  queue_.push_back(&waiter);
  if (holder_ == nullptr) hand_over();
  wait(waiter, lock);
  std::optional<Pass> pass;
  if (!waiter.done) {
    const Stopwatch running;
    try {
      if (waiter.action == nullptr) {
        pass.emplace(*this, take_pass_members(waiter)).run(lock);
      } else {
        waiter.wake->wait(lock, [&] { return brief_passes_ == 0; });
        lock.unlock();
        (*waiter.action)();
      }
    } catch (...) {
      waiter.failure = std::current_exception();
    }
    if (!lock) lock.lock();
    new_work_seconds_ = waiter.has_yielded ? 0 : new_work_seconds_ + running.seconds();
    // The next turn's caller wakes first, so that the device is idle as briefly as can be.
    pass ? pass->step_aside() : hand_over();
  }
  waiter.answer.alone = found_idle && holder_ == nullptr;
  if (pass) pass->wake_members(lock);
  if (waiter.failure) std::rethrow_exception(waiter.failure);
}

// Returns once the waiter has the device, or is done: served by another's pass, or dropped.
void DeviceQueue::wait(Waiter& waiter, Lock& lock) {
  const auto is_due = [&] { return waiter.done || holder_ == &waiter; };
  if (waiter.pause == nullptr) return waiter.wake->wait(lock, is_due);
  for (uint64_t seen = progress_; !waiter.wake->wait_for(lock, pause_interval, is_due);) {
    if (std::exchange(seen, progress_) != progress_) call_pause(waiter);
    if (waiter.failure && !waiter.has_yielded && queue_.remove(&waiter) > 0) waiter.done = true;
  }
}

// A Pause that throws abandons the search.
void DeviceQueue::call_pause(Waiter& waiter) try {
  if (!waiter.failure) (*waiter.pause)();
} catch (...) {
  waiter.failure = std::current_exception();
}

bool DeviceQueue::may_run(const Waiter& waiter) const {
  return waiter.has_yielded ||
         std::ranges::none_of(passes_, [&](const Pass* pass) { return pass->blocks(waiter); });
}

DeviceQueue::Waiter* DeviceQueue::next_waiter() const {
  const auto first = [&](auto is_wanted) -> Waiter* {
    const auto found =
        std::ranges::find_if(queue_, [&](Waiter* one) { return is_wanted(*one) && may_run(*one); });
    return found != queue_.end() ? *found : nullptr;
  };
  Waiter* yielded = first([](const Waiter& one) { return one.has_yielded; });
  Waiter* unstarted = first([](const Waiter& one) { return !one.has_yielded; });
  if (unstarted == nullptr || (yielded != nullptr && new_work_seconds_ > turn_)) return yielded;
  Waiter* change = first([](const Waiter& one) { return one.action != nullptr; });
  return change != nullptr && !was_last_an_action_ ? change : unstarted;
}

// Gives the device to the next call that may run, if there is one.
void DeviceQueue::hand_over() {
  ++progress_;
  holder_ = next_waiter();
  if (holder_ == nullptr) return;
  queue_.remove(holder_);
  was_last_an_action_ = holder_->action != nullptr;
  holder_->wake->notify_one();
}

// Takes the searches that will share the leader's pass out of the queue.
std::vector<DeviceQueue::Waiter*> DeviceQueue::take_pass_members(Waiter& leader) {
  std::vector<Waiter*> members{&leader};
  members.reserve(most_merged);
  size_t vectors = leader.weight.vectors;
  size_t scans = leader.requests.size();
  queue_.remove_if([&](Waiter* other) {
    if (other->part != leader.part || other->action != nullptr || other->has_yielded ||
        vectors + other->weight.vectors > most_merged || !may_run(*other) ||
        !can_share_pass(other->requests[0], leader.requests[0])) {
      return false;
    }
    vectors += other->weight.vectors;
    scans += other->requests.size();
    members.push_back(other);
    return true;
  });
  count_pass(scans);
  return members;
}

void DeviceQueue::count_pass(size_t scans) {
  ++counts_.passes;
  counts_.scans += scans;
  counts_.largest_pass = std::max<uint64_t>(counts_.largest_pass, scans);
}

}  // namespace pgexact
