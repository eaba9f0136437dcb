// How the loops of several callers share a pool's threads.
#include "util/thread_pool.h"

#include <future>

#include "support.h"

namespace pgexact::test {

TEST_CASE("threads that are busy with a pass take an urgent loop's steps", "[pool]") {
  ThreadPool pool(2);
  std::array<std::atomic<bool>, 2> is_busy{};
  std::atomic<bool> ends = false;
  std::future<void> pass = std::async(std::launch::async, [&] {
    pool.run_in_turns(2, *Turn::endless(), [&](size_t thread) {
      is_busy.at(thread) = true;
      std::this_thread::yield();
      return !ends;
    });
  });
  while (!is_busy[0] || !is_busy[1]) std::this_thread::yield();

  // Neither step ends before the other has begun, so the caller cannot take both.
  std::atomic<size_t> begun = 0;
  const auto meet_and_fail = [&](size_t /*step*/) {
    for (++begun; begun < 2;) std::this_thread::yield();
    throw std::range_error("a step failed");
  };
  CHECK_THROWS_AS(pool.run_urgently(2, meet_and_fail), std::range_error);
  ends = true;
  REQUIRE_NOTHROW(pass.get());
}

TEST_CASE("each step runs once, whether or not an expected loop comes", "[pool]") {
  ThreadPool pool(4);
  const auto count_wrong_steps = [&] {
    size_t wrong = 0;
    for (size_t round = 0; round < 300; ++round) {
      std::vector<int> runs(round % 7);
      if (round % 3 == 0) pool.expect_loop();
      const auto step = [&](size_t i) { ++runs[i]; };
      round % 2 == 0 ? pool.run(runs.size(), step) : pool.run_urgently(runs.size(), step);
      wrong += runs.size() - static_cast<size_t>(std::ranges::count(runs, 1));
    }
    return wrong;
  };
  std::future<size_t> other = std::async(std::launch::async, count_wrong_steps);
  REQUIRE(count_wrong_steps() == 0);
  REQUIRE(other.get() == 0);
  pool.expect_loop();  // and the pool ends meanwhile
}

}  // namespace pgexact::test
