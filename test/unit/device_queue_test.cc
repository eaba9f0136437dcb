// The order in which a device's queue serves its work. Parts are scripted, and a turn is over at
// once, so that no result depends on a clock.
#include "worker/device_queue.h"

#include <future>
#include <thread>

#include "device/cpu/cpu_device.h"
#include "device/short/short_store.h"
#include "support.h"

namespace pgexact::test {
namespace {

void await(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

// A pass goes on, and yields whenever it is told to, until its first request's `from` is released.
class ScriptedPart final : public IndexPart {
 public:
  void grow(size_t /*slots*/) override { grown_during = running.load(); }
  void write(std::span<const uint32_t> /*slots*/, const EncodedRows& /*rows*/) override {}
  void read(std::span<const uint32_t> /*slots*/, RowSpace /*out*/) override {}
  void write_values(std::span<const uint32_t> /*slots*/,
                    std::span<const uint64_t> /*values*/) override {}
  void read_values(std::span<const uint32_t> /*slots*/, std::span<uint64_t> /*out*/) override {}

  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    served += requests.size();
    ++running;
    const std::shared_ptr<void> ends(nullptr, [&](void* /*nothing*/) { --running; });
    await([&] {
      ++steps;
      if (requests[0].from == ending) requests[0].turn->let_next_begin();
      if (may_yield) requests[0].turn->yield_if_over();
      return requests[0].from <= released;
    });
    return std::vector<Batch>(requests.size());
  }

  bool is_brief(const ScanRequest& /*request*/) override { return has_brief_searches; }

  bool has_brief_searches = false;
  std::atomic<Candidate> released = 0;
  std::atomic<Candidate> ending = no_candidate;  // the pass with this `from` says so
  std::atomic<bool> may_yield = true;
  std::atomic<size_t> served = 0;
  std::atomic<size_t> running = 0;
  std::atomic<size_t> steps = 0;
  std::atomic<size_t> grown_during = SIZE_MAX;  // so many passes
};

struct CallerGone : std::exception {};

// A search in a thread of its own.
struct Caller {
  struct Kind {
    Candidate held_until = 0;
    size_t tokens = 1;
    size_t wanted = 10;
    bool is_sieved = false;
  };

  Caller(DeviceQueue& queue, ScriptedPart& part, Kind kind)
      : answer(std::async(std::launch::async, [this, &queue, &part, kind] {
          const Range all{0, slot_group};
          const SieveStep step{};
          const ScanRequest request{{&all, 1},
                                    {},
                                    kind.held_until,
                                    kind.wanted,
                                    {},
                                    SIZE_MAX,
                                    {{&step, kind.is_sieved ? 1U : 0U}, {}}};
          return queue.scan(part, {&request, 1}, kind.tokens, [this] {
            ++pauses;
            if (is_gone) throw CallerGone();
          });
        })) {}

  bool has_ended() const {
    return answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  std::atomic<bool> is_gone = false;
  std::atomic<size_t> pauses = 0;
  std::future<DeviceQueue::Answer> answer;
};

struct ScriptedQueue {
  explicit ScriptedQueue(size_t threads) : device(threads) {}

  ipc::QueueCounts counts() {
    ipc::QueueCounts total{};
    queue.add_counts(total);
    return total;
  }
  // Lets the passes over `heavy` look at the queue so many more times.
  void go_on(size_t steps = 5) const {
    await([&, goal = heavy.steps + steps] { return heavy.steps >= goal; });
  }

  CpuDevice device;
  DeviceQueue queue{device, 0};
  ScriptedPart heavy;
};

// It has a long pass under way over `heavy`.
struct BusyQueue : ScriptedQueue {
  explicit BusyQueue(size_t tokens = 1) : ScriptedQueue(1), first(queue, heavy, {1, tokens}) {
    await([&] { return heavy.running == 1; });
  }
  ~BusyQueue() { heavy.released = light.released = no_candidate; }

  ScriptedPart light;
  Caller first;
};

}  // namespace

TEST_CASE("a search of another part and a change both end during a long pass", "[queue]") {
  BusyQueue busy;
  REQUIRE(Caller(busy.queue, busy.light, {}).answer.get().batches.size() == 1);
  busy.queue.change([] {});
  REQUIRE_FALSE(busy.first.has_ended());
  busy.heavy.released = 1;
  REQUIRE(busy.first.answer.get().batches.size() == 1);
}

TEST_CASE("a change may keep the device briefly, and only from its own part's searches",
          "[queue]") {
  BusyQueue busy;
  std::optional<Caller> other;
  std::vector<bool> answers;
  busy.queue.change([&] {
    answers.push_back(busy.queue.may_keep_device(busy.heavy, 0));
    answers.push_back(busy.queue.may_keep_device(busy.heavy, 1));
    const size_t waiting = busy.counts().waiting;
    other.emplace(busy.queue, busy.light, Caller::Kind{});
    await([&] { return busy.counts().waiting > waiting; });
    answers.push_back(busy.queue.may_keep_device(busy.heavy, 0));
  });
  busy.heavy.released = 1;
  REQUIRE(answers == std::vector{true, false, false});
}

TEST_CASE("a much lighter search overtakes a pass over its own part", "[queue]") {
  BusyQueue busy(32);
  Caller(busy.queue, busy.heavy, {0, 8}).answer.get();
  Caller(busy.queue, busy.heavy, {.tokens = 32, .is_sieved = true}).answer.get();
  REQUIRE_FALSE(busy.first.has_ended());
}

TEST_CASE("brief searches run side by side, one for each thread, and never beside a change",
          "[queue]") {
  ScriptedQueue scripted(2);
  DeviceQueue& queue = scripted.queue;
  ScriptedPart& part = scripted.heavy;
  part.has_brief_searches = true;
  part.may_yield = false;
  std::list<Caller> callers;
  callers.emplace_back(queue, part, Caller::Kind{1});
  await([&] { return part.running == 1; });
  for (size_t i = 0; i < 4; ++i)
    callers.emplace_back(queue, part, Caller::Kind{.held_until = 2, .is_sieved = true});
  await([&] { return part.running == 3; });
  scripted.go_on(30);
  const size_t served_at_once = part.served;

  std::future<void> change = std::async(std::launch::async, [&] { queue.grow(part, 0); });
  part.released = 1;
  scripted.go_on(30);
  part.released = 2;
  change.get();
  for (Caller& caller : callers) REQUIRE(caller.answer.get().batches.size() == 1);
  REQUIRE(served_at_once == 3);
  REQUIRE(part.grown_during == 0);
}

TEST_CASE("one more pass begins beside one that is ending, and a change waits for both",
          "[queue]") {
  ScriptedQueue scripted(2);
  DeviceQueue& queue = scripted.queue;
  ScriptedPart& part = scripted.heavy;
  part.may_yield = false;
  std::list<Caller> callers;
  const auto add_caller = [&](Candidate held_until) {
    callers.emplace_back(queue, part, Caller::Kind{held_until});
    await([&] {
      const ipc::QueueCounts counts = scripted.counts();
      return counts.waiting + counts.scans == callers.size();
    });
  };
  add_caller(3);
  add_caller(1);
  part.ending = 3;
  await([&] { return part.running == 2; });
  add_caller(2);
  part.ending = 1;
  scripted.go_on(30);
  const size_t running_at_once = part.running;

  part.ending = no_candidate;
  std::atomic<size_t> changed_during = SIZE_MAX;
  std::future<void> change = std::async(
      std::launch::async, [&] { queue.change([&] { changed_during = part.running.load(); }); });
  part.released = 2;
  scripted.go_on(30);
  part.released = 3;
  change.get();
  for (Caller& caller : callers) REQUIRE(caller.answer.get().batches.size() == 1);
  REQUIRE(running_at_once == 2);
  REQUIRE(changed_during == 0);
}

TEST_CASE("a pass that goes on after saying that it is ending still yields to a change",
          "[queue]") {
  BusyQueue busy;
  Caller next(busy.queue, busy.heavy, {});
  busy.heavy.ending = 1;
  next.answer.get();
  busy.queue.change([] {});
  REQUIRE_FALSE(busy.first.has_ended());
}

TEST_CASE("searches like the one under way wait, and share the next pass", "[queue]") {
  BusyQueue busy;
  std::list<Caller> callers;
  for (size_t i = 0; i < 5; ++i) callers.emplace_back(busy.queue, busy.heavy, Caller::Kind{});
  callers.emplace_back(busy.queue, busy.heavy, Caller::Kind{.tokens = 100});
  callers.emplace_back(busy.queue, busy.heavy, Caller::Kind{.wanted = 100'000});
  await([&] { return busy.counts().waiting == callers.size(); });
  busy.go_on();
  const size_t served_meanwhile = busy.heavy.served;
  busy.heavy.released = 1;
  for (Caller& caller : callers) caller.answer.get();
  REQUIRE(served_meanwhile == 1);
  REQUIRE(busy.counts().passes == 4);
  REQUIRE(busy.counts().largest_pass == 5);
}

TEST_CASE("a new search waits for one turn at most, however many long passes there are",
          "[queue]") {
  BusyQueue busy;
  std::array<ScriptedPart, 8> parts;
  std::list<Caller> callers;
  for (ScriptedPart& part : parts) callers.emplace_back(busy.queue, part, Caller::Kind{1});
  // They all get their turns.
  for (ScriptedPart& part : parts) await([&] { return part.steps > 3; });
  const auto steps = [&] {
    size_t sum = busy.heavy.steps;
    for (const ScriptedPart& part : parts) sum += part.steps;
    return sum;
  };
  // The search arrives during a change, and then keeps the device.
  busy.light.may_yield = false;
  size_t before = 0;
  busy.queue.change([&] {
    const uint64_t waiting = busy.counts().waiting;
    callers.emplace_back(busy.queue, busy.light, Caller::Kind{1});
    await([&] { return busy.counts().waiting > waiting; });
    before = steps();
  });
  await([&] { return busy.light.running == 1; });
  const size_t waited = steps() - before;
  busy.light.released = 1;
  for (ScriptedPart& part : parts) part.released = 1;
  REQUIRE(waited == 1);
}

TEST_CASE("a part grows only when no pass over it is under way", "[queue]") {
  BusyQueue busy;
  busy.queue.grow(busy.light, slot_group);
  std::jthread growing([&] { busy.queue.grow(busy.heavy, slot_group); });
  await([&] { return busy.counts().waiting == 1; });
  busy.go_on();
  busy.heavy.released = 1;
  growing.join();
  REQUIRE(busy.heavy.grown_during == 0);
}

TEST_CASE("a queued search whose caller has gone never runs", "[queue]") {
  BusyQueue busy;
  Caller second(busy.queue, busy.heavy, {});
  await([&] { return second.pauses > 0; });
  second.is_gone = true;
  REQUIRE_THROWS_AS(second.answer.get(), CallerGone);
  REQUIRE(busy.counts().waiting == 0);
  busy.heavy.released = 1;
  busy.first.answer.get();
  REQUIRE(busy.heavy.served == 1);
}

TEST_CASE("a pass ends once all of its callers have gone, and not before", "[queue]") {
  BusyQueue busy;
  std::list<Caller> pair;
  for (size_t i = 1; i <= 2; ++i) {
    pair.emplace_back(busy.queue, busy.heavy, Caller::Kind{2});
    await([&] { return busy.counts().waiting == i; });
  }
  busy.first.is_gone = true;
  REQUIRE_THROWS_AS(busy.first.answer.get(), CallerGone);
  await([&] { return busy.heavy.served == 3; });
  Caller& leader = pair.front();
  const size_t pauses = leader.pauses;
  leader.is_gone = true;
  await([&] { return leader.pauses > pauses; });
  busy.go_on();
  if (GENERATE(true, false)) {
    pair.back().is_gone = true;
    REQUIRE_THROWS_AS(pair.back().answer.get(), CallerGone);
  } else {
    busy.heavy.released = 2;
    REQUIRE(pair.back().answer.get().batches.size() == 1);
  }
  REQUIRE_THROWS_AS(leader.answer.get(), CallerGone);
}

TEST_CASE("a search behind a device that hangs is not told of progress", "[queue]") {
  BusyQueue busy;
  busy.heavy.may_yield = false;
  busy.go_on();
  Caller second(busy.queue, busy.light, {});
  std::this_thread::sleep_for(std::chrono::milliseconds(40));
  const size_t pauses = second.pauses;
  busy.heavy.released = 1;
  REQUIRE(pauses == 0);
}

}  // namespace pgexact::test
