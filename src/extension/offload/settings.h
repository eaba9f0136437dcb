// The pgexact.* settings.
#pragma once

#include <string>
#include <vector>

namespace pgexact::settings {

enum Offload : int { offload_auto, offload_off, offload_always, offload_required };

extern int offload;
extern bool scan_node;
extern int batch_memory_kb;
extern int request_timeout_ms;

void define();

// The worker's program, then the settings that belong to it.
std::vector<std::string> worker_command();

}  // namespace pgexact::settings
