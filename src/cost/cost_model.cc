#include "cost/cost_model.h"

#include "device/graph_device.h"

namespace pgexact::cost {
namespace {

constexpr size_t page_bytes = 8192;
constexpr size_t batch_growth = 8;

double work_time(const DeviceCosts& costs, const JobSpec& spec, double elements, double work) {
  if (spec.coded()) return elements * costs.load + work * costs.coded;
  return work * (gives_matches(spec.output) ? costs.full : costs.dense);
}

}  // namespace

double launch_time(double setup_cost) { return 4e-6 * setup_cost; }

double parallel_time(double serial_time, size_t workers, double setup_cost) {
  static const size_t cores = usable_cores();
  return launch_time(setup_cost) +
         1.1 * serial_time / static_cast<double>(std::min(workers + 1, cores));
}

// A new process must map each page that it reads, which takes about half as long as bounding it.
size_t pass_workers(double serial_time, size_t most, double setup_cost) {
  const auto time_with = [&](size_t workers) {
    if (workers == 0) return 0.9 * serial_time;
    return parallel_time(1.4 * serial_time, workers, setup_cost) +
           static_cast<double>(workers) * launch_time(setup_cost) / 8;
  };
  size_t best = 0;
  for (size_t workers = 1; workers <= most; ++workers) {
    if (time_with(workers) < time_with(best)) best = workers;
  }
  return best;
}

Costs without_contention(Costs measured, double least_speedup) {
  // Several times what an idle host takes.
  constexpr double longest_request = 2e-4;
  constexpr double longest_job_start = 2e-3;
  DeviceCosts& worker = measured.worker;
  for (const auto rate :
       {&DeviceCosts::coded, &DeviceCosts::full, &DeviceCosts::dense, &DeviceCosts::code}) {
    worker.*rate = std::min(worker.*rate, measured.backend.*rate / least_speedup);
  }
  worker.load = std::min(worker.load, measured.backend.load);
  worker.job = std::min(worker.job, longest_job_start);
  worker.pass = std::min(worker.pass, longest_request);
  measured.round_trip = std::min(measured.round_trip, longest_request);
  return measured;
}

double backend_pass_time(const Costs& costs, size_t pages, double rows) {
  constexpr double buffer_time = 2e-7;
  constexpr double bound_time = 5e-9;
  return static_cast<double>(pages) * (buffer_time + page_bytes * costs.backend.code) +
         rows * bound_time;
}

double planned_pass_time(Costs costs, size_t pages, double rows) {
  costs.backend.code = std::min(costs.backend.code, usual_code_time);
  return backend_pass_time(costs, pages, rows);
}

double worker_pass_time(const Costs& costs, size_t pages) {
  // Short codes save most of a large pass, unless the rows have no structure.
  constexpr size_t least_short_pages = 4096;
  const double share = pages >= least_short_pages ? 0.5 : 1;
  return costs.round_trip + costs.worker.pass +
         static_cast<double>(pages * page_bytes) * share * costs.worker.code;
}

bool worker_scans_faster(const Costs& costs, size_t pages) {
  return worker_pass_time(costs, pages) < 0.8 * backend_pass_time(costs, pages);
}

size_t batch_size(bool in_worker, size_t queries, size_t expected, size_t last) {
  // A second pass costs the backend far more than a larger first batch does.
  size_t least = in_worker ? std::max<size_t>(64, expected) : std::max<size_t>(2048, 4 * expected);
  if (queries > 1) least = std::max<size_t>(128, 2 * expected);
  return std::min(std::max(last * batch_growth, least), max_batch / queries);
}

size_t enough_candidates(size_t expected, size_t last) {
  constexpr size_t growth = 3;  // the survivors grow almost as the batch does
  return std::min(std::max({last * growth, expected, least_short_batch}), max_batch);
}

double table_join_time(const Costs& costs, bool has_worker, size_t queries, double rows,
                       size_t dims) {
  constexpr double intake_time = 5e-10;  // an element that is checked, copied and coded
  double each = costs.backend.coded;
  if (has_worker) each = std::min(each, costs.worker.coded);
  return rows * (tuple_time + distance_time(dims, 1) +
                 static_cast<double>(dims) * (intake_time + static_cast<double>(queries) * each));
}

bool worker_joins_faster(const Costs& costs, const JobSpec& spec, size_t rows, bool streaming) {
  // The length of streamed input is unknown. Counting it as a few tiles keeps the cost of starting
  // a job from outweighing all that follows.
  if (streaming) rows *= 4;
  const auto pairs = static_cast<double>(spec.queries * rows);
  const double work = pairs * spec.pair_work();
  const auto elements = static_cast<double>((spec.queries + rows) * spec.shape.dims);
  const auto bytes = static_cast<double>((spec.queries + rows) * spec.shape.row_bytes());
  const double returned = gives_matches(spec.output) ? 0 : pairs * sizeof(float);

  // Either way the backend copies the rows once: into its own device, or into the shared area.
  const double here = work_time(costs.backend, spec, elements, work);
  const double there = work_time(costs.worker, spec, elements, work) + bytes * costs.copy;
  const double requests = 3 * costs.round_trip + 2 * returned * costs.copy;
  // No job starts faster in the worker, whatever a noisy measurement says.
  const double start = std::max(0.0, costs.worker.job - costs.backend.job);
  // Reading the input takes at least a few copies' time, and the worker computes meanwhile.
  const double hidden = streaming ? 3 * bytes * costs.copy : 0;
  return std::max(0.0, there - hidden) + start + requests < here;
}

// The edges are copied into the shared area, out of it, and to the device.
bool worker_finds_levels_faster(const Costs& costs, size_t edges) {
  const double each = costs.worker.edge + 3 * sizeof(Edge) * costs.copy;
  return costs.worker.edge > 0 && static_cast<double>(edges) * (0.8 * costs.backend.edge - each) >
                                      2 * costs.round_trip + costs.worker.job;
}

bool worker_moves_faster(const Costs& costs, size_t machines, size_t steps, size_t transitions) {
  constexpr double step_time = 5e-9;
  const double here = static_cast<double>(machines * steps) * step_time;
  const auto bytes =
      static_cast<double>(6 * machines * sizeof(Machine) + 4 * transitions * sizeof(Move));
  return here * costs.worker.full / costs.backend.full + bytes * costs.copy + costs.round_trip +
             costs.worker.job <
         here / 2;
}

}  // namespace pgexact::cost
