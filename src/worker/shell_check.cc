#include "worker/shell_check.h"

#include <poll.h>
#include <unistd.h>

#include <cstring>
#include <iomanip>
#include <thread>

#include "ipc/address.h"
#include "ipc/health.h"
#include "worker/connection.h"

namespace pgexact {
namespace {

using ipc::Check;
using ipc::Verdict;

void wait_for_reply(int fd) {
  constexpr int timeout_ms = 5000;
  pollfd wanted{fd, POLLIN, 0};
  ipc::require(poll(&wanted, 1, timeout_ms) > 0, "no reply within 5 s", ipc::Cause::timeout);
}

// Another user may have bound an address that looks like the worker's, so each is tried.
ipc::Socket connect_to_worker() {
  std::string failure = "no worker is running";
  for (const std::string& address : bound_addresses(ipc::Role::worker)) {
    try {
      return ipc::Socket::connect(address);
    } catch (const ipc::ConnectionError& error) {
      failure = error.what();
    }
  }
  throw ipc::ConnectionError(failure);
}

std::vector<Check> check_cluster(const std::string& folder) {
  if (chdir(folder.c_str()) != 0) {
    return {{"preload", Verdict::failed, "could not enter " + folder + ": " + std::strerror(errno),
             "Name the data directory, and run as the server's user."}};
  }
  if (access("postmaster.pid", F_OK) != 0) {
    return {{"preload", Verdict::failed, "no server runs in " + folder,
             "Name the data directory of a running server."}};
  }
  std::vector<Check> checks{{"preload", Verdict::ok, "none is needed"}};
  if (bound_addresses(ipc::Role::launcher).empty()) {
    ipc::check_without_worker(
        {"worker", Verdict::skipped, "worker is not started", "pgexact_check() says why."}, checks);
    return checks;
  }
  std::optional<ipc::Client> client;
  ipc::check_worker(
      [&]() -> ipc::Client& { return client.emplace(connect_to_worker(), wait_for_reply); },
      checks);
  return checks;
}

// Checks the host's device through a worker that runs in this process.
std::vector<Check> check_host(const Options& options) {
  std::vector<Check> checks{{"preload", Verdict::skipped, "no data directory was named",
                             "Set PGDATA or --data-dir to check a running cluster."}};
  std::optional<Worker> worker;
  std::jthread serving;
  std::optional<ipc::Client> client;
  ipc::check_worker(
      [&]() -> ipc::Client& {
        worker.emplace(open_devices(options), 0);
        auto ends = ipc::Socket::pair();
        serving = std::jthread([&worker, socket = std::move(ends.second)] {
          try {
            serve_connection(*worker, socket);
          } catch (const DeviceError&) {
            return;  // the client has been told
          }
        });
        return client.emplace(std::move(ends.first), wait_for_reply);
      },
      checks);
  return checks;
}

}  // namespace

int check_from_shell(std::span<char* const> arguments, std::ostream& out) try {
  Options options = parse_options(arguments);
  const char* usual = std::getenv("PGDATA");
  if (options.data_directory.empty() && usual != nullptr && arguments.empty()) {
    options.data_directory = usual;
  }
  int status = 0;
  for (const Check& check : options.data_directory.empty()
                                ? check_host(options)
                                : check_cluster(options.data_directory)) {
    out << std::left << std::setw(13) << check.name << std::setw(9) << name_of(check.verdict)
        << check.detail << '\n';
    if (!check.hint.empty()) out << std::setw(22) << "" << check.hint << '\n';
    if (check.verdict == Verdict::failed) status = 1;
  }
  return status;
} catch (const std::invalid_argument& error) {
  out << error.what() << '\n';
  return 2;
} catch (const ipc::ConnectionError& error) {
  out << error.what() << '\n';
  return 1;
}

}  // namespace pgexact
