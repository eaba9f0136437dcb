// How long work lets its caller in.
#pragma once

#include <functional>

namespace pgexact {

// Called between slices of work, a few milliseconds apart, perhaps by several threads. It throws to
// abandon the work.
using Pause = std::function<void()>;

}  // namespace pgexact
