// The memory and the cores that this process may use: the host's, or less if its CPU affinity or a
// control group says so. Both versions of control groups count, and so does every group above the
// process's own that it can see. A file that is missing or unreadable sets no limit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace pgexact {

size_t usable_memory();  // in bytes
size_t usable_cores();   // at least 1

struct CgroupLimits {
  size_t memory = SIZE_MAX;
  size_t cores = SIZE_MAX;  // whole ones, and at least 1
};

// Reads /proc/self and the groups' files as they lie under `root`.
CgroupLimits cgroup_limits(const std::string& root = "");

}  // namespace pgexact
