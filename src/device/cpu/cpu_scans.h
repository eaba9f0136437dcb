// The cpu device's copy of an index.
#pragma once

#include <memory>

#include "device/device.h"
#include "util/thread_pool.h"

namespace pgexact {

std::unique_ptr<IndexPart> make_cpu_replica(ThreadPool& pool, Budget& memory, size_t dims);

}  // namespace pgexact
