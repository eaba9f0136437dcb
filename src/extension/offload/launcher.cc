#include "extension/offload/launcher.h"

#include <algorithm>

#include "extension/offload/advice.h"
#include "extension/offload/settings.h"
#include "extension/offload/shared_state.h"
#include "extension/offload/slow_searches.h"
#include "extension/offload/worker_process.h"
#include "extension/pg/boundary.h"
#include "util/stopwatch.h"

extern "C" {
#include <postmaster/bgworker.h>
#include <postmaster/interrupt.h>
#include <storage/ipc.h>
#include <storage/latch.h>
#include <utils/guc.h>
}

namespace pgexact {
namespace {

// In seconds.
constexpr double longest_silence = 5;
constexpr double healthy_run = 2;  // a worker that lasts this long resets the back-off
constexpr double first_delay = 0.05;
constexpr double longest_delay = 30;

// A worker whose device hangs still sends its status, so failed requests restart it too. The first
// few open the breaker; the rest are the breaker's probes.
constexpr uint32_t failures_to_restart = 8;

class Launcher {
 public:
  Launcher() : info_(worker_info()), command_(settings::worker_command()) {}
  ~Launcher() { set_down(); }
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  void run() {
    double delay = first_delay;
    while (!stopping()) {
      const std::string failure = run_worker();
      if (failure.empty() || ready_for_ > healthy_run) delay = first_delay;
      if (!failure.empty()) {
        log("is down: " + failure);
        const Stopwatch resting;  // a reload cuts the delay short
        while (!reloaded_ && resting.seconds() < delay &&
               wait(PGINVALID_SOCKET, delay - resting.seconds())) {
        }
        delay = std::min(2 * delay, longest_delay);
      }
    }
  }

 private:
  bool stopping() const {
    return ShutdownRequestPending != 0 || orphaned_ || !settings::start_worker;
  }

  // Waits for `fd` or the latch. False if the worker must stop, for shutdown or changed settings.
  bool wait(int fd, double seconds) {
    const int events = pg([&] {
      const int wanted = WL_LATCH_SET | WL_TIMEOUT | WL_POSTMASTER_DEATH |
                         (fd != PGINVALID_SOCKET ? WL_SOCKET_READABLE : 0);
      const int happened = WaitLatchOrSocket(
          MyLatch, wanted, fd, std::max(1L, static_cast<long>(seconds * 1000)), PG_WAIT_EXTENSION);
      ResetLatch(MyLatch);
      if (ConfigReloadPending != 0) {
        ConfigReloadPending = 0;
        reloaded_ = true;
        ProcessConfigFile(PGC_SIGHUP);
      }
      return happened;
    });
    if ((events & WL_POSTMASTER_DEATH) != 0) orphaned_ = true;
    const bool changed =
        std::exchange(command_, settings::worker_command()) != settings::worker_command();
    if (changed) measured_.clear();
    if (changed || stopping()) end_slow_periods();
    return !changed && !stopping();
  }

  // Returns why the worker ended, or nothing if it was told to.
  std::string run_worker() {
    ready_for_ = 0;
    reloaded_ = false;
    ++info_.starts;
    std::string failure;
    try {
      // A restart after a failure is quicker without measuring, and the host is likely to be busy.
      std::vector<std::string> command = command_;
      command.push_back("--measured=" + measured_);
      WorkerProcess process(command);
      info_.state = WorkerState::starting;
      info_.pid = process.pid();
      info_.address.assign(process.address());
      publish(info_);
      failure = watch(process);
      set_down(failure);
    } catch (const ipc::ConnectionError& error) {
      failure = error.what();
    }
    set_down(failure);
    return failure;
  }

  std::string watch(WorkerProcess& process) {
    Stopwatch silence;
    Stopwatch ready;
    while (wait(process.channel().fd(), 1)) {
      const bool starting = info_.state == WorkerState::starting;
      if (!process.channel().readable(0)) {
        // A start has no time limit, since a driver may compile kernels for minutes.
        if (starting || silence.seconds() < longest_silence) continue;
        return "worker stopped responding";
      }
      silence = {};
      std::array<std::byte, 4 * sizeof(ipc::Status)> buffer{};
      std::span<const std::byte> packet;
      try {
        packet = process.channel().receive(buffer);
      } catch (const ipc::ConnectionError&) {
        set_down();
        return "worker " + process.stop();
      }
      ipc::require(packet.size() == sizeof(ipc::Status), worker_of_other_version);
      auto status = ipc::from_bytes<ipc::Status>(packet);
      ipc::require(status.version == ipc::protocol_version, worker_of_other_version);
      if (status.ready == 0) return std::string(status.error.view());
      if (status.error.view().empty()) status.error = info_.status.error;
      if (!status.costs.measured()) status.costs = info_.status.costs;
      measured_ = status.device.view();
      info_.status = status;
      info_.state = WorkerState::ready;
      publish(info_);
      if (starting) {
        ready = {};
        breaker().note_success();
        breaker_was_open_ = false;
        end_slow_periods();
        log("is ready on " + std::string(status.device.view()) + " (" +
            std::string(status.device_name.view()) + ")");
      }
      ready_for_ = ready.seconds();
      reloaded_ = false;
      if (breaker().failures() >= failures_to_restart) return "worker keeps failing its requests";
      log_breaker();
    }
    return "";
  }

  // The launcher logs the breaker's changes, so that each is logged once and by no query.
  void log_breaker() {
    if (breaker().is_open() == breaker_was_open_) return;
    breaker_was_open_ = !breaker_was_open_;
    log(breaker_was_open_ ? "is failing its requests, so the circuit breaker is open"
                          : "answers again, so the circuit breaker is closed");
  }

  // The costs stay, so that backends know what work would have gone to the worker.
  void set_down(const std::string& failure = "") {
    const ipc::Status last = info_.status;
    info_ = {WorkerState::down, 0, info_.starts, {}, {}};
    info_.status.error.assign(failure.empty() ? last.error.view() : failure);
    info_.status.costs = last.costs;
    publish(info_);
  }

  // A worker that fails to start in the same way again and again is logged once.
  void log(const std::string& news) {
    if (std::exchange(last_news_, news) == news) return;
    pg([&] { ereport(LOG, errmsg("pgexact worker %s", news.c_str())); });
  }

  // Never listened on. Its address tells pgexact-worker --check that the launcher runs.
  ipc::Socket presence_ = ipc::Socket::bind(ipc::new_address(ipc::Role::launcher));
  WorkerInfo info_;
  std::vector<std::string> command_;
  double ready_for_ = 0;
  std::string measured_;  // the kind of device that info_'s costs are for
  bool reloaded_ = false;
  bool orphaned_ = false;
  bool breaker_was_open_ = false;
  std::string last_news_;
};

BackgroundWorker describe_launcher(int restart_seconds) {
  BackgroundWorker launcher{};
  launcher.bgw_flags = BGWORKER_SHMEM_ACCESS;
  launcher.bgw_start_time = BgWorkerStart_PostmasterStart;
  launcher.bgw_restart_time = restart_seconds;
  strlcpy(launcher.bgw_library_name, "pgexact", sizeof launcher.bgw_library_name);
  strlcpy(launcher.bgw_function_name, "pgexact_launcher_main", BGW_MAXLEN);
  strlcpy(launcher.bgw_name, "pgexact launcher", BGW_MAXLEN);
  strlcpy(launcher.bgw_type, "pgexact launcher", BGW_MAXLEN);
  return launcher;
}

}  // namespace

void register_launcher() {
  BackgroundWorker launcher = describe_launcher(1);
  if (settings::start_worker) RegisterBackgroundWorker(&launcher);
}

// The next search replaces a launcher that ends. Were the postmaster to restart it, one that cannot
// load this library would keep its slot, and each attempt would take another.
void start_launcher() {
  if (!claim_launch()) return;
  BackgroundWorker launcher = describe_launcher(BGW_NEVER_RESTART);
  if (!pg([&] { return RegisterDynamicBackgroundWorker(&launcher, nullptr); }))
    note_no_process_slot();
}

}  // namespace pgexact

extern "C" PGDLLEXPORT void pgexact_launcher_main(Datum /*argument*/) {
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
  BackgroundWorkerUnblockSignals();
  if (!pgexact::become_launcher()) proc_exit(0);
  pgexact::entry([] { pgexact::Launcher().run(); });
  // Status 1 has the postmaster restart a preloaded launcher, as after a stray SIGTERM.
  const bool is_restartable = MyBgworkerEntry->bgw_restart_time != BGW_NEVER_RESTART;
  proc_exit(is_restartable && pgexact::settings::start_worker ? 1 : 0);
}
