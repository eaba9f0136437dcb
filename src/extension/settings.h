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

// The settings that belong to the worker, as its command line.
std::vector<std::string> worker_arguments();

}  // namespace pgexact::settings
