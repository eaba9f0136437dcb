// Numbered tasks whose results this backend takes in order, whichever process computes them.
//
// The backend starts alone, and launches PostgreSQL's parallel workers once the tasks prove long
// enough. So the caller sees the same results for any number of workers, including none.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "extension/pg/parallel.h"

namespace pgexact {

using Bytes = std::span<const std::byte>;

// Appends a task's result. The current memory context is the task's own.
using Produce = std::function<void(size_t task, std::vector<std::byte>& result)>;

struct OrderedTasks {
  // The library's function that a worker runs, which must call serve_tasks().
  const char* function;
  size_t most_workers;
  std::span<const Bytes> inputs;  // that workers get copies of, aligned to 8
  size_t count;
  Produce produce;
  // Returns whether to go on. The result is aligned to 8, and the current memory context is the
  // call's own. It may be called in parallel mode.
  std::function<bool(size_t task, Bytes result)> consume;
  double seconds_each = 0;  // that a task takes, if that is known; workers then start at once
};

void run_in_order(const OrderedTasks& tasks);

// In a worker. `work` sets up what the tasks need, and then calls `serve` once.
using Serve = std::function<void(const Produce&)>;
void serve_tasks(dsm_segment* segment, shm_toc* contents,
                 void (*work)(std::span<const Bytes> inputs, const Serve& serve));

}  // namespace pgexact
