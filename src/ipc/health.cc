#include "ipc/health.h"

#include <numeric>
#include <random>

#include "ipc/remote_job.h"
#include "simd/targets.h"
#include "util/stopwatch.h"

namespace pgexact::ipc {
namespace {

std::string megabytes(uint64_t bytes) { return std::to_string(bytes >> 20) + " MB"; }

Check check_driver(const Status& status) {
  const std::string passed_over(status.passed_over.view());
  if (passed_over.find(std::string(status.device.view()) + " failed its test") != std::string::npos)
    return {"driver", Verdict::warning, "a device is not used: " + passed_over,
            "Once it works again, restart the worker."};
  if (status.device.view() != "cpu")
    return {"driver", Verdict::ok, std::string(status.driver.view())};
  if (passed_over.empty()) return {"driver", Verdict::ok, "the cpu device needs none"};
  return {"driver", Verdict::warning, "no GPU is used: " + passed_over,
          "If this host has one, install its driver and let the server's user open it. If not, "
          "set pgexact.device = cpu."};
}

Check check_device(const Status& status) {
  Check check{"device", Verdict::ok,
              std::string(status.device.view()) + " (" + std::string(status.device_name.view()) +
                  "), " + megabytes(status.device_bytes) + " of " + megabytes(status.device_limit) +
                  " in use"};
  if (status.device_bytes > status.device_limit / 10 * 9) {
    check.verdict = Verdict::warning;
    check.hint = "Raise pgexact.device_memory, or evict an index.";
  }
  return check;
}

Check check_simd() {
  const std::string target = simd::targets().front().name;
  for (const char* portable : {"SCALAR", "EMU128", "SSE2", "SSSE3", "SSE4"}) {
    if (strcasecmp(target.c_str(), portable) != 0) continue;
    return {"simd", Verdict::warning, target,
            "Work in the backend is several times faster with AVX2. In a virtual machine, pass the "
            "host's CPU features through."};
  }
  return {"simd", Verdict::ok, target};
}

// Finds each query's nearest row through codes and full precision, and compares with a plain loop.
void compute(Client& client) {
  constexpr Shape shape{Element::float32, 96};
  constexpr size_t queries = 16;
  constexpr size_t rows = 256;
  std::vector<float> values((queries + rows) * shape.dims);
  std::minstd_rand random(1);
  for (float& value : values) value = static_cast<float>(random() % 1000);
  const Rows all{std::as_bytes(std::span(values)).data(), queries + rows, shape};
  const std::vector<double> cutoffs(queries, INFINITY);

  RemoteJob job(client, {Output::neighbours, Metric::l2, shape, queries, rows},
                WhenFull::evict_others);
  job.start({Side::queries, 0, {all.slice({rows, queries})}}, {});
  job.start({Side::candidates, 0, {all.slice({0, rows})}}, {{0, queries}, {0, rows}, 1, cutoffs});
  std::vector<Match> matches;
  job.finish(matches);
  require(matches.size() == queries, "the result is wrong");
  for (const Match& match : matches) {
    const auto apart = [&](size_t row) {
      return distance(Metric::l2, all[rows + match.query], all[row]);
    };
    double least = INFINITY;
    for (size_t row = 0; row < rows; ++row) least = std::min(least, apart(row));
    require(apart(match.row) == least && std::abs(match.distance - least) <= 1e-12 * least,
            "the result is wrong");
  }
}

Check check_computation(Client& client) try {
  const Stopwatch computing;
  compute(client);
  return {"computation", Verdict::ok,
          "right, in " + std::to_string(std::lround(computing.seconds() * 1e6)) + " us"};
} catch (const ConnectionError& error) {
  return {"computation", Verdict::failed, error.what(),
          error.cause == Cause::no_room
              ? "Raise pgexact.device_memory, or free the device of other programs."
              : "See the server's log, and test the device. pgexact.device = cpu does without it."};
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr std::array names{"ok", "warning", "failed", "skipped"};
  return names.at(static_cast<size_t>(verdict));
}

Status describe(Client& client, bool calibrate) {
  client.call(Describe{calibrate ? 1U : 0U});
  return client.shared_area().output().take<Status>(1)[0];
}

void check_worker(const std::function<Client&()>& connect, std::vector<Check>& checks) {
  try {
    Client& client = connect();
    const Status status = describe(client, false);
    checks.insert(checks.end(), {{"worker", Verdict::ok, "it answers"},
                                 check_driver(status),
                                 check_device(status),
                                 check_simd(),
                                 check_computation(client)});
  } catch (const std::runtime_error& error) {
    check_without_worker({"worker", Verdict::failed, error.what(), worker_down_hint}, checks);
  }
}

void check_without_worker(Check worker, std::vector<Check>& checks) {
  const auto skipped = [](const char* name) { return Check{name, Verdict::skipped, "no worker"}; };
  checks.insert(checks.end(), {std::move(worker), skipped("driver"), skipped("device"),
                               check_simd(), skipped("computation")});
}

}  // namespace pgexact::ipc
