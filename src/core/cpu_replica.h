// The cpu device's copy of an index.
#pragma once

#include <memory>

#include "core/device.h"
#include "core/thread_pool.h"

namespace pgexact {

std::unique_ptr<Replica> make_cpu_replica(ThreadPool& pool, Budget& memory, size_t dims);

}  // namespace pgexact
