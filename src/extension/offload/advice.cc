#include "extension/offload/advice.h"

#include "ipc/health.h"
#include "util/memory.h"

namespace pgexact {
namespace {

constexpr const char* restart_on_one_version =
    "Install the library and the worker of one release of pgexact, and restart the server.";

Advice advice_on_worker_process(const WorkerInfo& worker) {
  const std::string error(worker.status.error.view());
  if (worker.state == WorkerState::not_started) {
    return {"worker is not started",
            "The first search or job that it would speed up starts it. So does pgexact_prewarm()."};
  }
  if (error == worker_of_other_version) return {error, restart_on_one_version};
  if (error.find(OutOfDeviceMemory().what()) != std::string::npos) {
    return {error,
            "Raise pgexact.device_memory, which with no GPU limits the worker's RAM, or free the "
            "GPU of other programs."};
  }
  if (error.empty()) {
    return {std::string("worker is ") + name_of(worker.state),
            "Queries run in the backend meanwhile. A GPU's first start can take minutes."};
  }
  return {error, ipc::worker_down_hint};
}

Advice advice_on_room(const ipc::Status& status) {
  const std::string raise_limit =
      status.device.view() == "cpu" ? "Raise pgexact.device_memory" : "Raise pgexact.host_memory";
  const std::string too_large = "an index does not fit in the worker's memory, and ";
  switch (status.refusal.shortage) {
    case ipc::Shortage::spill_folder:
      return {too_large + "no file can be made in pgexact.spill_directory",
              raise_limit + ", or set pgexact.spill_directory to a folder on a local disk."};
    case ipc::Shortage::disk_space:
      return {too_large + "the disk of pgexact.spill_directory is too full",
              raise_limit + ", free disk space, or change pgexact.spill_directory."};
    case ipc::Shortage::disk_failure:
      return {too_large + "its file in pgexact.spill_directory had an I/O error",
              raise_limit + ", or check that disk. The worker tries again after ten minutes."};
    case ipc::Shortage::memory:
    case ipc::Shortage::none:
      break;
  }
  return {"no device memory", "Raise pgexact.device_memory, or evict another index."};
}

}  // namespace

Advice advice_on(const WorkerInfo& worker) {
  switch (worker.obstacle) {
    case Obstacle::forbidden:
      return {"pgexact.start_worker is off",
              "To use a GPU or all cores, turn pgexact.start_worker on and reload."};
    case Obstacle::no_shared_memory:
      return {"the server has no spare shared memory",
              "Add pgexact to shared_preload_libraries and restart the server."};
    case Obstacle::other_library:
      return {"the server has loaded another version of pgexact", restart_on_one_version};
    case Obstacle::no_process_slot:
      return {"no background worker slot is free",
              "Raise max_worker_processes and restart the server."};
    case Obstacle::launch_failed:
      return {"the worker's launcher did not start",
              "See the server's log. If pgexact was upgraded, restart the server."};
    case Obstacle::none:
      break;
  }
  return advice_on_worker_process(worker);
}

Advice advice_on(Reason fallback) {
  const char* name = reason_names.at(static_cast<size_t>(fallback));
  const WorkerInfo worker = worker_info();
  if (fallback == Reason::no_room) return advice_on_room(worker.status);
  if (fallback == Reason::loading)
    return {name,
            "Call pgexact_prewarm() after a restart. If indexes evict each other, raise "
            "pgexact.device_memory."};
  if (worker.state != WorkerState::ready) return advice_on(worker);
  return {
      name,
      "The device is hung or overloaded. See the server's log, or raise pgexact.request_timeout."};
}

}  // namespace pgexact
