// The functions behind pgexact_worker, pgexact_stats, pgexact_fallbacks and pgexact_progress.
#include <numeric>

#include "extension/monitor/progress.h"
#include "extension/offload/advice.h"
#include "extension/pg/result_set.h"

extern "C" {
#include <catalog/pg_authid.h>
#include <utils/acl.h>
}

namespace pgexact {
namespace {

bool acts_as(Oid role) {
  return pg([&] { return has_privs_of_role(GetUserId(), role); });
}

Column milliseconds(uint64_t nanoseconds) {
  return Float8GetDatum(static_cast<double>(nanoseconds) / 1e6);
}

}  // namespace

PGEXACT_FUNCTION(worker_row) {
  const WorkerInfo worker = worker_info();
  const ipc::Status& status = worker.status;
  const auto if_ready = [&](uint64_t bytes) {
    return worker.state == WorkerState::ready ? bigint_column(bytes) : Column();
  };
  const bool privileged = acts_as(ROLE_PG_READ_ALL_STATS);
  const std::string error = worker.state == WorkerState::down ? advice_on(worker).cause
                                                              : std::string(status.error.view());
  const bool open = worker.state != WorkerState::ready || breaker().is_open();
  ResultSet(fcinfo).add(
      {text_column(name_of(worker.state)),
       worker.pid != 0 ? Column(Int32GetDatum(worker.pid)) : Column(),
       text_column(status.device.view()), text_column(status.device_name.view()),
       if_ready(status.device_bytes), if_ready(status.device_limit), if_ready(status.pinned_bytes),
       if_ready(status.pinned_limit), bigint_column(std::max<uint64_t>(worker.starts, 1) - 1),
       privileged ? text_column(error) : Column(),
       worker.state <= WorkerState::not_started ? Column() : text_column(open ? "open" : "closed"),
       if_ready(status.connections), if_ready(status.queue.waiting), if_ready(status.queue.scans),
       if_ready(status.queue.passes), if_ready(status.queue.largest_pass)});
  return 0;
}

PGEXACT_FUNCTION(stats_rows) {
  ResultSet result(fcinfo);
  for (size_t i = 0; i < operation_names.size(); ++i) {
    const Counters& counted = counters(static_cast<Operation>(i));
    result.add({text_column(operation_names[i]), bigint_column(counted.local_calls),
                bigint_column(counted.offloaded_calls),
                bigint_column(std::accumulate(counted.fallbacks.begin(), counted.fallbacks.end(),
                                              uint64_t{0})),
                milliseconds(counted.local_ns), milliseconds(counted.offloaded_ns),
                bigint_column(counted.bytes_sent), bigint_column(counted.bytes_received),
                bigint_column(counted.rows_verified)});
  }
  return 0;
}

PGEXACT_FUNCTION(fallback_rows) {
  ResultSet result(fcinfo);
  for (size_t i = 0; i < operation_names.size(); ++i) {
    for (size_t reason = 0; reason < reason_names.size(); ++reason) {
      const uint64_t count = counters(static_cast<Operation>(i)).fallbacks[reason];
      if (count == 0) continue;
      result.add({text_column(operation_names[i]), text_column(reason_names[reason]),
                  bigint_column(count)});
    }
  }
  return 0;
}

PGEXACT_FUNCTION(progress_rows) {
  ResultSet result(fcinfo);
  for (const ProgressSlot& slot : progress_slots()) {
    const int32 pid = slot.pid;
    if (pid <= 0 || !(acts_as(slot.role) || acts_as(ROLE_PG_READ_ALL_STATS))) continue;
    result.add({Int32GetDatum(pid),
                text_column(operation_names.at(static_cast<size_t>(slot.operation.load()))),
                text_column(phase_names.at(slot.phase)), bigint_column(slot.queries_done),
                bigint_column(slot.rows_done), bigint_column(slot.round)});
  }
  return 0;
}

PGEXACT_FUNCTION(stats_reset) {
  for (size_t i = 0; i < operation_names.size(); ++i) {
    Counters& counted = counters(static_cast<Operation>(i));
    counted.local_calls = counted.offloaded_calls = counted.rows_verified = 0;
    std::ranges::fill(counted.fallbacks, 0);
    counted.local_ns = counted.offloaded_ns = counted.bytes_sent = counted.bytes_received = 0;
  }
  PG_RETURN_VOID();
}

}  // namespace pgexact
