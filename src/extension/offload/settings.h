// The pgexact.* settings. _PG_init() calls define() once; from then on only PostgreSQL writes the
// variables, and a value may change between any two statements.
#pragma once

#include <string>
#include <vector>

namespace pgexact::settings {

enum Offload : int { offload_auto, offload_off, offload_always, offload_required };

extern int offload;
extern bool scan_node;
extern bool start_worker;
extern int debug_way;  // a cost::ForcedWay
extern int batch_memory_kb;
extern int request_timeout_ms;

void define();

// pgexact.recall; or 1 while there is an ExactSearches.
double recall_target();

// Keeps the searches that start during its life exact.
class ExactSearches {
 public:
  ExactSearches();
  ~ExactSearches();
  ExactSearches(const ExactSearches&) = delete;
  ExactSearches& operator=(const ExactSearches&) = delete;
};

// The worker's command line: its program, then its settings as options.
std::vector<std::string> worker_command();

}  // namespace pgexact::settings
