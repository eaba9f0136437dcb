// The worker's life as a launcher's child, in the data directory.
#pragma once

#include "worker/devices.h"

namespace pgexact {

// Whether this process has a launcher's channel.
bool has_launcher();

// Serves until the launcher goes or a device fails, and then ends the process.
[[noreturn]] void serve(std::span<char* const> arguments, const std::vector<DeviceKind>& kinds);

}  // namespace pgexact
