// A running pgexact-worker, as the launcher sees it. The process never outlives the object, whose
// destructor kills and reaps it. Call stop() at most once.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "ipc/address.h"
#include "ipc/socket.h"

namespace pgexact {

class WorkerProcess {
 public:
  // Starts it with default signals and no descriptors but the standard ones, its channel and its
  // socket. Throws ConnectionError if that fails.
  explicit WorkerProcess(const std::vector<std::string>& command);
  ~WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  pid_t pid() const { return pid_; }
  const std::string& address() const { return address_; }
  const ipc::Socket& channel() const { return channel_; }

  // Kills it if it still runs, reaps it, and says how it ended.
  std::string stop();

 private:
  std::string address_ = ipc::new_address(ipc::Role::worker);
  ipc::Socket channel_{ipc::Descriptor()};
  pid_t pid_ = 0;
};

}  // namespace pgexact
