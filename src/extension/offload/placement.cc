#include "extension/offload/placement.h"

#include "extension/offload/settings.h"
#include "extension/pg/boundary.h"

namespace pgexact {
namespace {

Reason reason_for(ipc::Cause cause) {
  switch (cause) {
    case ipc::Cause::timeout:
      return Reason::timeout;
    case ipc::Cause::absent:
      return worker_info().state == WorkerState::disabled ? Reason::not_preloaded
                                                          : Reason::worker_down;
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
  const double here = cost::backend_pass_time(worker.status.costs, pages, rows);
  if (is_survey) return here + rows * cost::survey_time;
  if (worker.state != WorkerState::ready || settings::offload == settings::offload_off) return here;
  return std::min(here, cost::worker_pass_time(worker.status.costs, pages));
}

double expected_join_time(size_t queries, double rows, size_t dims) {
  const WorkerInfo worker = worker_info();
  const bool has_worker =
      worker.state == WorkerState::ready && settings::offload != settings::offload_off;
  return cost::table_join_time(worker.status.costs, has_worker, queries, rows, dims);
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
  const WorkerInfo worker = worker_info();
  reason_ = decide(worker, faster);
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
  if (automatic && worker.status.costs.measured() && !faster(worker.status.costs))
    return Reason::backend_faster;
  if (worker.state != WorkerState::ready) return reason_for(ipc::Cause::absent);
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
  pg([&] { ereport(DEBUG1, errmsg("pgexact continues in the backend: %s", error.what())); });
}

void Placement::release() {
  if (link_ && link_->client().idle()) breaker().note_success();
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
