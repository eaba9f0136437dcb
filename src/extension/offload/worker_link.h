// A connection to the worker, on loan for one piece of work.
//
// A backend keeps one connection between calls, unless it is owed a reply. A call made while that
// one is in use, by the input query of a table function, opens another.
#pragma once

#include <memory>

#include "extension/offload/shared_state.h"
#include "ipc/client.h"

namespace pgexact {

class WorkerLink {
 public:
  // Throws ConnectionError unless the worker is ready and answers.
  explicit WorkerLink(const WorkerInfo& worker);
  ~WorkerLink();
  WorkerLink(const WorkerLink&) = delete;
  WorkerLink& operator=(const WorkerLink&) = delete;

  ipc::Client& client() const { return *client_; }
  uint64_t worker_starts() const { return worker_starts_; }

 private:
  std::unique_ptr<ipc::Client> client_;
  uint64_t worker_starts_;
};

// For work that cannot do without the worker: starts it if need be, and waits for that for up to
// pgexact.request_timeout. The result may still not be ready.
WorkerInfo await_worker();

// Sleeps a few milliseconds, as a wait on the worker that a cancel can end.
void wait_a_moment();

// Raises 55000.
[[noreturn]] void throw_worker_unusable(const std::string& reason, const std::string& detail = "");

}  // namespace pgexact
