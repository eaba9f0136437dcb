#include "extension/placement.h"

#include "extension/boundary.h"
#include "extension/settings.h"

namespace pgexact {

Placement::~Placement() {
  release();
  Counters& mine = counters(operation_);
  if (fell_back_) ++mine.fallbacks;
  ++(offloaded_ && !fell_back_ ? mine.offloaded_calls : mine.local_calls);
}

WorkerLink* Placement::choose(const std::function<bool(const Costs&)>& faster) {
  if (settings::offload == settings::offload_off || fell_back_) return nullptr;
  const WorkerInfo worker = worker_info();
  if (settings::offload == settings::offload_auto &&
      !(worker.state == WorkerState::ready && faster(worker.status.costs))) {
    return nullptr;
  }
  try {
    const Timer timer = time_worker();
    if (!link_) link_.emplace(worker);
  } catch (const ipc::ConnectionError& error) {
    fall_back(error.what());
    return nullptr;
  }
  offloaded_ = true;
  return &*link_;
}

void Placement::fall_back(const std::string& reason) {
  release();
  if (settings::offload == settings::offload_required) {
    throw_worker_unusable(reason, "pgexact.offload is \"required\".");
  }
  fell_back_ = true;
  pg([&] { ereport(DEBUG1, errmsg("pgexact continues in the backend: %s", reason.c_str())); });
}

void Placement::release() {
  if (!link_) return;
  const ipc::Traffic traffic = std::exchange(link_->client().traffic, {});
  counters(operation_).bytes_sent += traffic.sent;
  counters(operation_).bytes_received += traffic.received;
  link_.reset();
}

}  // namespace pgexact
