// The worker's main loop: it accepts connections and reports its status to the launcher. Call
// serve() from the main thread, in the data directory; it takes over the process's signals.
#pragma once

#include "worker/devices.h"

namespace pgexact {

// Whether this process has a launcher's channel.
bool has_launcher();

// Serves until the launcher goes or a device fails, and then ends the process.
[[noreturn]] void serve(std::span<char* const> arguments, const std::vector<DeviceKind>& kinds);

}  // namespace pgexact
