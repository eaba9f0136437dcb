#include "extension/placement.h"

#include "extension/boundary.h"
#include "extension/settings.h"

extern "C" {
#include <storage/latch.h>
}

namespace pgexact {
namespace {

// A backend keeps one connection between calls. A call made while that one is in use, by the
// input query of a table function, opens another for its own duration.
struct {
  std::unique_ptr<ipc::Client> client;
  uint64_t worker_starts = 0;
} spare;

void wait_for_worker(int fd) {
  const Stopwatch waiting;
  while (true) {
    const long left = settings::request_timeout_ms - static_cast<long>(waiting.seconds() * 1000);
    ipc::require(left > 0, "no reply within pgexact.request_timeout");
    const int events = pg([&] {
      return WaitLatchOrSocket(MyLatch,
                               WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                               fd, left, compat::worker_wait_event());
    });
    if ((events & WL_LATCH_SET) != 0) ResetLatch(MyLatch);
    check_interrupts();
    if ((events & WL_SOCKET_READABLE) != 0) return;
  }
}

}  // namespace

Placement::~Placement() {
  release();
  Counters& mine = counters(operation_);
  if (fell_back_) ++mine.fallbacks;
  ++(offloaded_ && !fell_back_ ? mine.offloaded_calls : mine.local_calls);
}

ipc::Client* Placement::choose(const std::function<bool(const Costs&)>& faster) {
  if (settings::offload == settings::offload_off || fell_back_) return nullptr;
  const WorkerInfo worker = worker_info();
  const bool ready = worker.state == WorkerState::ready;
  if (spare.worker_starts != worker.starts || !ready) spare.client.reset();
  if (settings::offload == settings::offload_auto && !(ready && faster(worker.status.costs))) {
    return nullptr;
  }
  if (!ready) {
    fall_back(std::string("worker is ") + name_of(worker.state));
    return nullptr;
  }
  if (client_ == nullptr) {
    const Timer timer = time_worker();
    worker_starts_ = worker.starts;
    client_ = std::move(spare.client);
    try {
      if (client_ == nullptr) {
        client_ =
            std::make_unique<ipc::Client>(ipc::Socket::connect(ipc::socket_path), wait_for_worker);
      }
    } catch (const ipc::ConnectionError& error) {
      fall_back(error.what());
      return nullptr;
    }
  }
  offloaded_ = true;
  return client_.get();
}

void Placement::fall_back(const std::string& reason) {
  release();
  if (settings::offload == settings::offload_required) {
    throw SqlError{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                   "could not use the pgexact worker: " + reason,
                   "pgexact.offload is \"required\".",
                   worker_info().state == WorkerState::disabled
                       ? "Add pgexact to shared_preload_libraries and restart the server."
                       : "See the view pgexact_worker."};
  }
  fell_back_ = true;
  pg([&] { ereport(DEBUG1, errmsg("pgexact continues in the backend: %s", reason.c_str())); });
}

void Placement::release() {
  if (client_ == nullptr) return;
  const ipc::Traffic traffic = std::exchange(client_->traffic, {});
  counters(operation_).bytes_sent += traffic.sent;
  counters(operation_).bytes_received += traffic.received;
  // A reply that is still owed would answer the next request.
  if (client_->idle()) spare = {std::move(client_), worker_starts_};
  client_.reset();
}

}  // namespace pgexact
