#include "extension/offload/worker_link.h"

#include "extension/offload/advice.h"
#include "extension/offload/launcher.h"
#include "extension/offload/settings.h"
#include "extension/pg/boundary.h"
#include "util/stopwatch.h"

extern "C" {
#include <storage/latch.h>
}

namespace pgexact {
namespace {

struct {
  std::unique_ptr<ipc::Client> client;
  uint64_t worker_starts = 0;
} spare;

// True if the descriptor is readable.
bool wait(int fd, long milliseconds) {
  const int wanted = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH |
                     (fd != PGINVALID_SOCKET ? WL_SOCKET_READABLE : 0);
  const int events = pg([&] {
    return WaitLatchOrSocket(MyLatch, wanted, fd, milliseconds, compat::worker_wait_event());
  });
  if ((events & WL_LATCH_SET) != 0) ResetLatch(MyLatch);
  check_interrupts();
  return (events & WL_SOCKET_READABLE) != 0;
}

void wait_for_reply(int fd) {
  const Stopwatch waiting;
  while (true) {
    const long left = settings::request_timeout_ms - static_cast<long>(waiting.seconds() * 1000);
    ipc::require(left > 0, "no reply within pgexact.request_timeout", ipc::Cause::timeout);
    if (wait(fd, left)) return;
  }
}

}  // namespace

WorkerLink::WorkerLink(const WorkerInfo& worker)
    : client_(std::move(spare.client)), worker_starts_(worker.starts) {
  if (worker.state != WorkerState::ready) {
    throw ipc::ConnectionError(advice_on(worker).cause, ipc::Cause::absent);
  }
  if (client_ == nullptr || spare.worker_starts != worker.starts) {
    client_ = std::make_unique<ipc::Client>(
        ipc::Socket::connect(std::string(worker.address.view())), wait_for_reply);
  }
}

WorkerLink::~WorkerLink() {
  // A reply that is still owed would answer the next request.
  if (client_->idle()) spare = {std::move(client_), worker_starts_};
}

WorkerInfo await_worker() {
  WorkerInfo worker = worker_info();
  for (const Stopwatch waiting; worker.state != WorkerState::ready; wait_a_moment()) {
    start_launcher();
    worker = worker_info();
    if (!worker.is_expected() || waiting.seconds() * 1000 > settings::request_timeout_ms) break;
  }
  return worker;
}

void wait_a_moment() { wait(PGINVALID_SOCKET, 5); }

void throw_worker_unusable(const std::string& reason, const std::string& detail) {
  const WorkerInfo worker = worker_info();
  throw SqlError{
      ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "could not use the pgexact worker: " + reason,
      detail,
      worker.state == WorkerState::ready ? "See the view pgexact_worker." : advice_on(worker).cure};
}

}  // namespace pgexact
