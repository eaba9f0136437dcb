#include "extension/offload/slow_searches.h"

#include "extension/offload/advice.h"
#include "extension/offload/settings.h"
#include "extension/pg/boundary.h"
#include "util/stopwatch.h"

namespace pgexact {
namespace {

// In seconds. Starting a worker, or loading an index of a million rows, takes less than the first.
constexpr double shortest_period = 5;
constexpr double longest_pause = 300;

SlowPeriod& period_for(Reason fallback) {
  return slow_periods()[fallback == Reason::no_room ? 0 : 1];
}

bool goes_on(const SlowPeriod& period, double now) {
  return period.first > 0 && now - period.last < longest_pause;
}

bool is_long(const SlowPeriod& period) { return period.last - period.first >= shortest_period; }

// The launcher logs a worker that is down, and the breaker that failed requests open.
bool is_logged_by_launcher(Reason fallback) {
  return fallback >= Reason::worker_down && fallback <= Reason::timeout;
}

}  // namespace

void note_slow_search(Reason fallback) {
  SlowPeriod& period = period_for(fallback);
  const double now = monotonic_seconds();
  if (!goes_on(period, now)) {
    period.first = now;
    period.is_logged = false;
  }
  period.last = now;
  period.reason = fallback;
  if (!is_long(period) || is_logged_by_launcher(fallback) || period.is_logged.exchange(true))
    return;
  const Advice advice = advice_on(fallback);
  pg([&] {
    ereport(LOG_SERVER_ONLY,
            errmsg("searches of exact indexes run slowly in the backend: %s", advice.cause.c_str()),
            errhint("%s", advice.cure.c_str()), errhidestmt(true), errhidecontext(true));
  });
}

void note_fast_search() {
  std::atomic<double>& first = period_for(Reason::worker_down).first;
  if (first.load(std::memory_order_relaxed) > 0) first = 0;
}

void end_slow_periods() {
  for (SlowPeriod& period : slow_periods()) period.first = 0;
}

void advise_on_slow_searches(std::vector<ipc::Check>& checks) {
  if (settings::offload == settings::offload_off) {
    checks.push_back({"searches", ipc::Verdict::warning, "pgexact.offload is off in this session",
                      "To use a GPU or all cores, set pgexact.offload = auto."});
    return;
  }
  const double now = monotonic_seconds();
  for (const SlowPeriod& period : slow_periods()) {
    if (!goes_on(period, now) || !is_long(period)) continue;
    const Advice advice = advice_on(period.reason);
    checks.push_back({"searches", ipc::Verdict::warning,
                      "they run slowly in the backend, most recently " +
                          std::to_string(static_cast<int>(now - period.last)) +
                          " s ago: " + advice.cause,
                      advice.cure});
  }
}

}  // namespace pgexact
