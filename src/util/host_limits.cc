#include "util/host_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <vector>

namespace pgexact {
namespace {

bool lists(const std::string& commas, const std::string& name) {
  return ("," + commas + ",").find("," + name + ",") != std::string::npos;
}

// mountinfo writes a space, for example, as \040.
std::string unescaped(std::string path) {
  for (size_t at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1))
    path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), {}, 8)));
  return path;
}

// The process's group under a controller of version 1, or under version 2 for an empty name.
std::optional<std::string> own_group(const std::string& root, const std::string& controller) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(file, number, ':') &&
                                               std::getline(file, controllers, ':') &&
                                               std::getline(file, group);) {
    if (lists(controllers, controller)) return group;
  }
  return {};
}

// The folders of that group and of those above it, wherever they are mounted.
std::vector<std::string> group_folders(const std::string& root, const std::string& controller) {
  const std::optional<std::string> group = own_group(root, controller);
  std::vector<std::string> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; group && std::getline(mounts, line);) {
    // The fourth field is the group that is mounted, and the fifth is where. A dash comes before
    // the file system's type, source and options.
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    if (controller.empty() ? dash[1] != "cgroup2"
                           : dash[1] != "cgroup" || !lists(dash[3], controller)) {
      continue;
    }
    const std::string top = fields[3] == "/" ? "" : unescaped(fields[3]);
    if (!(*group + "/").starts_with(top + "/")) continue;
    const std::string point = root + unescaped(fields[4]);
    for (std::string below = group->substr(top.size());; below.resize(below.rfind('/'))) {
      folders.push_back(point + below);
      if (below.empty()) break;
    }
  }
  return folders;
}

// A file's first two numbers. Each is 0 or less if there is no limit, which a file spells "max" or
// -1.
std::array<int64_t, 2> numbers_in(const std::string& path) {
  std::array<int64_t, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return numbers;
}

}  // namespace

CgroupLimits cgroup_limits(const std::string& root) {
  CgroupLimits limits;
  const auto limit_memory = [&](const std::string& path) {
    const int64_t bytes = numbers_in(path)[0];
    if (bytes > 0) limits.memory = std::min(limits.memory, static_cast<size_t>(bytes));
  };
  const auto limit_cores = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0)
      limits.cores = std::clamp<size_t>(static_cast<size_t>(quota / period), 1, limits.cores);
  };
  for (const std::string& folder : group_folders(root, "")) {
    limit_memory(folder + "/memory.max");
    limit_memory(folder + "/memory.high");
    const auto [quota, period] = numbers_in(folder + "/cpu.max");
    limit_cores(quota, period);
  }
  for (const std::string& folder : group_folders(root, "memory"))
    limit_memory(folder + "/memory.limit_in_bytes");
  for (const std::string& folder : group_folders(root, "cpu")) {
    limit_cores(numbers_in(folder + "/cpu.cfs_quota_us")[0],
                numbers_in(folder + "/cpu.cfs_period_us")[0]);
  }
  return limits;
}

size_t usable_memory() {
  const auto physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(physical, cgroup_limits().memory);
}

size_t usable_cores() {
  std::array<cpu_set_t, 8> allowed{};  // for the 8,192 that Linux supports
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return 1;
  // A backend asks in its first search, so the files are read only once.
  static const size_t quota = cgroup_limits().cores;
  return std::min(static_cast<size_t>(CPU_COUNT_S(sizeof allowed, allowed.data())), quota);
}

}  // namespace pgexact
