#include "extension/offload/placement.h"

#include "extension/offload/launcher.h"
#include "extension/offload/settings.h"
#include "extension/offload/slow_searches.h"
#include "extension/pg/parallel.h"
#include "util/thread_pool.h"

namespace pgexact {
namespace {

// Until a worker has measured the host, assumes a current server whose worker uses all its cores.
Costs costs_of(const WorkerInfo& worker) {
  if (worker.status.costs.measured()) return worker.status.costs;
  static const auto cores = static_cast<double>(usable_cores());
  const auto on = [](double threads, double start) {
    return DeviceCosts{.job = start,
                       .load = 5e-10 / threads,
                       .coded = 1.5e-11 / threads,
                       .full = 1e-10 / threads,
                       .dense = 5e-11 / threads,
                       .pass = start,
                       .code = cost::usual_code_time / threads,
                       .edge = 0};
  };
  return {.backend = on(1, 2e-6), .worker = on(cores, 5e-5), .round_trip = 5e-5, .copy = 1e-10};
}

// Estimates count on a worker that is yet to start. Otherwise a search that only the worker makes
// worthwhile would never be chosen, and so would never start it.
bool counts_on(const WorkerInfo& worker) {
  return worker.is_expected() && settings::offload != settings::offload_off;
}

Reason reason_for_absence(const WorkerInfo& worker) {
  if (worker.obstacle != Obstacle::none) return Reason::cannot_start;
  return worker.has_failed() ? Reason::worker_down : Reason::worker_starting;
}

Reason reason_for(ipc::Cause cause) {
  switch (cause) {
    case ipc::Cause::timeout:
      return Reason::timeout;
    case ipc::Cause::absent:
      return reason_for_absence(worker_info());
    case ipc::Cause::no_room:
      return Reason::no_room;
    case ipc::Cause::loading:
      return Reason::loading;
    case ipc::Cause::broken:
      break;
  }
  return Reason::worker_failed;
}

}  // namespace

double expected_pass_time(size_t pages, double rows, bool is_survey) {
  const WorkerInfo worker = worker_info();
  const Costs costs = costs_of(worker);
  const double here = cost::planned_pass_time(costs, pages, rows);
  if (is_survey) return here + rows * cost::survey_time;
  return counts_on(worker) ? std::min(here, cost::worker_pass_time(costs, pages)) : here;
}

double expected_join_time(size_t queries, double rows, size_t dims) {
  const WorkerInfo worker = worker_info();
  return cost::table_join_time(costs_of(worker), counts_on(worker), queries, rows, dims);
}

// The backend and the cpu device each keep a core. On two cores, a helper slows both by an eighth.
size_t most_job_helpers() {
  static const size_t cores = usable_cores();
  const WorkerInfo worker = worker_info();
  const size_t busy = counts_on(worker) && worker.status.device.view() == "cpu" ? 2 : 1;
  return std::min(most_parallel_workers(), cores - std::min(cores, busy));
}

void count_local_call(Operation operation, double seconds) {
  ++counters(operation).local_calls;
  counters(operation).local_ns += static_cast<uint64_t>(seconds * 1e9);
}

Placement::~Placement() {
  release();
  Counters& mine = counters(operation_);
  if (is_fallback(reason_)) ++mine.fallbacks[static_cast<size_t>(reason_)];
  ++(is_offloaded(reason_) ? mine.offloaded_calls : mine.local_calls);
  mine.local_ns += static_cast<uint64_t>(backend_seconds_ * 1e9);
  mine.offloaded_ns += static_cast<uint64_t>(worker_seconds_ * 1e9);
}

WorkerLink* Placement::choose(const std::function<bool(const Costs&)>& faster) {
  if (is_fallback(reason_)) return nullptr;
  const WorkerInfo worker =
      settings::offload == settings::offload_required ? await_worker() : worker_info();
  reason_ = decide(worker, faster);
  if (is_fallback(reason_)) note_fallback();
  if (!is_offloaded(reason_)) return nullptr;
  try {
    const Timer timer = time_worker();
    if (!link_) link_.emplace(worker);
  } catch (const ipc::ConnectionError& error) {
    fall_back(error);
    return nullptr;
  }
  return &*link_;
}

Reason Placement::decide(const WorkerInfo& worker,
                         const std::function<bool(const Costs&)>& faster) const {
  if (settings::offload == settings::offload_off) return Reason::offload_off;
  if (settings::offload == settings::offload_required) return Reason::offload_forced;
  const bool automatic = settings::offload == settings::offload_auto;
  if (automatic && worker.state == WorkerState::disabled) return Reason::no_worker;
  if (automatic && !faster(costs_of(worker))) return Reason::backend_faster;
  if (worker.state != WorkerState::ready) {
    start_launcher();
    return reason_for(ipc::Cause::absent);
  }
  if (breaker().is_open() && !breaker().take_probe(monotonic_seconds())) {
    return Reason::breaker_open;
  }
  return automatic ? Reason::worker_faster : Reason::offload_forced;
}

void Placement::fall_back(const ipc::ConnectionError& error) {
  drop_link();
  reason_ = reason_for(error.cause);
  if (error.cause <= ipc::Cause::timeout) breaker().note_failure(monotonic_seconds());
  if (settings::offload == settings::offload_required) {
    throw_worker_unusable(error.what(), "pgexact.offload is \"required\".");
  }
  note_fallback();
  pg([&] { ereport(DEBUG1, errmsg("pgexact continues in the backend: %s", error.what())); });
}

void Placement::note_fallback() const {
  if (operation_ == Operation::index_scan) note_slow_search(reason_);
}

void Placement::release() {
  if (link_ && link_->client().idle()) {
    breaker().note_success();
    if (operation_ == Operation::index_scan) note_fast_search();
  }
  drop_link();
}

void Placement::drop_link() {
  if (!link_) return;
  const ipc::Traffic traffic = std::exchange(link_->client().traffic, {});
  counters(operation_).bytes_sent += traffic.sent;
  counters(operation_).bytes_received += traffic.received;
  link_.reset();
}

}  // namespace pgexact
