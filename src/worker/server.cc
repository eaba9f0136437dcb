#include "worker/server.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "ipc/address.h"
#include "ipc/protocol.h"
#include "ipc/socket.h"
#include "util/host_limits.h"
#include "util/spill_file.h"
#include "worker/connection.h"
#include "worker/upkeep.h"
#include "worker/worker.h"

namespace pgexact {
namespace {

constexpr int status_interval_ms = 100;
constexpr std::chrono::milliseconds sweep_interval{1000};
constexpr std::chrono::milliseconds improve_interval{100};

// The worker holds nothing that must outlive it, and exits with status 0 wherever it can: a
// postmaster that is PID 1 adopts orphans, and takes any other status for a crashed backend.
[[noreturn]] void leave(int /*signal*/ = 0) { _exit(0); }

[[noreturn]] void fail(const ipc::Socket& launcher, const char* error) {
  ipc::Status status{};
  status.version = ipc::protocol_version;
  status.error.assign(error);
  try {
    launcher.send(ipc::bytes_of(status));
  } catch (const ipc::ConnectionError&) {
    // The launcher is gone, and nobody is left to tell.
  }
  leave();
}

void set_signal_handlers() {
  for (const int signal : {SIGTERM, SIGQUIT}) std::signal(signal, leave);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGABRT}) std::signal(signal, SIG_DFL);
  // The postmaster sends these to the launcher's whole process group.
  for (const int signal : {SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGPIPE}) std::signal(signal, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a spill file past the size limit is only refused
}

void prepare_process() {
  set_signal_handlers();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // When memory runs out, the kernel must kill the worker first: it holds only caches, while the
  // death of a backend restarts the whole server.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // Any connection's thread may lead a pass, and each arena keeps the most that it has held.
  mallopt(M_ARENA_MAX, static_cast<int>(usable_cores()));
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

// The cpu device shares its cores with the server, which must come first. Priority is a thread's
// own, and later threads inherit it.
void yield_to_the_server() {
  constexpr int niceness = 5;
  const int lowered = getpriority(PRIO_PROCESS, 0) + niceness;
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    setpriority(PRIO_PROCESS, static_cast<id_t>(std::stoul(thread.path().filename())), lowered);
  }
}

void accept_forever(Worker& worker, const ipc::Socket& listener, const ipc::Socket& launcher) {
  while (true) {
    try {
      std::thread([&worker, &launcher, socket = listener.accept()] {
        try {
          serve_connection(worker, socket);
        } catch (const DeviceError& error) {
          fail(launcher, error.what());
        }
      }).detach();
    } catch (const std::exception& error) {
      worker.note_error(error.what());
      usleep(10'000);  // out of descriptors or threads, most likely
    }
  }
}

// Calls `step` for ever, and pauses whenever it returns false or fails.
void repeat(Worker& worker, std::chrono::milliseconds pause, const std::function<bool()>& step) {
  while (true) {
    std::this_thread::sleep_for(pause);
    try {
      while (step()) {
      }
    } catch (const SpillFileError& error) {
      worker.resident_indexes().stop_spilling();
      worker.note_error(error.what());
    } catch (const std::exception& error) {
      worker.note_error(error.what());
    }
  }
}

[[noreturn]] void run(const Options& options, OpenedDevices opened, const ipc::Socket& launcher) {
  const size_t default_pinned = std::min(usable_memory() / 5, size_t{4} << 30);
  Worker worker(std::move(opened),
                options.pinned_memory > 0 ? options.pinned_memory : default_pinned,
                options.spill_directory);
  const std::string kind = worker.first_device().kind();
  if (kind != options.measured) worker.calibrate();
  set_signal_handlers();  // a driver's compiler may have set its own
  if (kind == "cpu") yield_to_the_server();

  const ipc::Socket listener{ipc::Descriptor(ipc::listener_descriptor)};
  listener.listen();
  try {
    std::thread([&] { accept_forever(worker, listener, launcher); }).detach();
    ResidentIndexes& indexes = worker.resident_indexes();
    std::thread(repeat, std::ref(worker), sweep_interval, [&] {
      sweep(indexes);
      return false;
    }).detach();
    std::thread(repeat, std::ref(worker), improve_interval, [&] {
      return improve(indexes);
    }).detach();
    do {
      launcher.send(ipc::bytes_of(worker.status()));
    } while (!launcher.readable(status_interval_ms));
  } catch (const std::exception& error) {
    fail(launcher, error.what());  // other threads are using `worker`, so this must not unwind
  }
  leave();
}

}  // namespace

bool has_launcher() {
  struct stat channel {};
  return fstat(ipc::launcher_descriptor, &channel) == 0 && S_ISSOCK(channel.st_mode);
}

void serve(std::span<char* const> arguments, const std::vector<DeviceKind>& kinds) {
  prepare_process();
  const ipc::Socket launcher{ipc::Descriptor(ipc::launcher_descriptor)};
  try {
    const Options options = parse_options(arguments);
    run(options, open_devices(options, kinds), launcher);
  } catch (const std::exception& error) {
    fail(launcher, error.what());
  }
}

}  // namespace pgexact
