// Control groups' limits, read from trees that stand for /proc and /sys.
#include "util/host_limits.h"

#include <sched.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "support.h"

namespace pgexact::test {
namespace {

using MemoryAndCores = std::pair<size_t, size_t>;

MemoryAndCores limits_in(const std::string& groups, const std::string& mounts,
                         std::map<std::string, std::string> files) {
  std::string root = std::filesystem::temp_directory_path() / "pgexact-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  files["/proc/self/cgroup"] = groups;
  files["/proc/self/mountinfo"] = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text << '\n';
  }
  const CgroupLimits limits = cgroup_limits(root);
  std::filesystem::remove_all(root);
  return {limits.memory, limits.cores};
}

constexpr const char* unified_mount = "30 22 0:26 / /cg rw shared:9 - cgroup2 cgroup2 rw";

}  // namespace

TEST_CASE("the least limit on the path to a nested cgroup counts", "[limits]") {
  std::map<std::string, std::string> files{
      {"/cg/a/memory.max", "9000"},      {"/cg/a/cpu.max", "350000 100000"},
      {"/cg/a/b/memory.max", "max"},     {"/cg/a/b/cpu.max", "max 100000"},
      {"/cg/a/b/c/memory.max", "12000"}, {"/cg/a/b/c/cpu.max", "800000 100000"},
      {"/cg/a/other/memory.max", "1"},   {"/cg/a/b/c/child/memory.max", "2"}};
  REQUIRE(limits_in("0::/a/b/c", unified_mount, files) == MemoryAndCores{9000, 3});
  files["/cg/a/b/memory.high"] = "7000";
  files["/cg/a/b/c/cpu.max"] = "5000 100000";
  REQUIRE(limits_in("0::/a/b/c", unified_mount, files) == MemoryAndCores{7000, 1});
}

TEST_CASE("a container's limits count, whichever group is mounted", "[limits]") {
  const std::map<std::string, std::string> files{{"/c g/memory.max", "5000"},
                                                 {"/c g/db/cpu.max", "200000 100000"}};
  const auto mount = [](const std::string& group) {
    return "30 22 0:26 " + group + " /c\\040g ro - cgroup2 cgroup rw";
  };
  REQUIRE(limits_in("0::/", mount("/"), files) == MemoryAndCores{5000, SIZE_MAX});
  REQUIRE(limits_in("0::/pods/x:y/db", mount("/pods/x:y"), files) == MemoryAndCores{5000, 2});
  REQUIRE(limits_in("0::/pods/xy/db", mount("/pods/x"), files) ==
          MemoryAndCores{SIZE_MAX, SIZE_MAX});
}

TEST_CASE("version 1 of cgroups counts, beside version 2 as well", "[limits]") {
  const std::string groups = "5:cpuset:/wrong\n4:cpu,cpuacct:/docker/x/db\n3:memory:/a/b\n0::/";
  const std::string mounts =
      "31 22 0:27 / /v1/cpuset rw - cgroup cgroup rw,cpuset\n"
      "32 22 0:28 /docker/x /v1/cpu rw master:3 - cgroup cgroup rw,cpu,cpuacct\n"
      "33 22 0:29 / /v1/memory rw - cgroup cgroup rw,memory\n";
  REQUIRE(limits_in(groups, mounts + unified_mount,
                    {{"/v1/memory/memory.limit_in_bytes", "9223372036854771712"},
                     {"/v1/memory/a/memory.limit_in_bytes", "4096"},
                     {"/v1/memory/a/b/memory.limit_in_bytes", "8192"},
                     {"/v1/cpuset/cpu.cfs_quota_us", "1"},
                     {"/v1/cpuset/cpu.cfs_period_us", "1"},
                     {"/v1/cpu/cpu.cfs_quota_us", "250000"},
                     {"/v1/cpu/cpu.cfs_period_us", "50000"},
                     {"/v1/cpu/db/cpu.cfs_quota_us", "-1"},
                     {"/v1/cpu/db/cpu.cfs_period_us", "50000"}}) == MemoryAndCores{4096, 5});
}

TEST_CASE("missing and malformed cgroup files set no limit", "[limits]") {
  constexpr MemoryAndCores none{SIZE_MAX, SIZE_MAX};
  REQUIRE(limits_in("", "", {}) == none);
  REQUIRE(limits_in("0::/a", "- cgroup2\n30 22 0:26 / /cg rw -", {{"/cg/memory.max", "1"}}) ==
          none);
  REQUIRE(limits_in("0::/a", unified_mount, {{"/cg/memory.max", ""}, {"/cg/cpu.max", "9 0"}}) ==
          none);
}

TEST_CASE("the usable cores are those of the CPU affinity", "[limits]") {
  cpu_set_t before;
  cpu_set_t one{};
  REQUIRE(sched_getaffinity(0, sizeof before, &before) == 0);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  const size_t cores = usable_cores();
  sched_setaffinity(0, sizeof before, &before);
  REQUIRE(cores == 1);
  REQUIRE(usable_cores() == std::min<size_t>(CPU_COUNT(&before), cgroup_limits().cores));
}

}  // namespace pgexact::test
