// The library's entry point.
#include "extension/offload/launcher.h"
#include "extension/offload/settings.h"
#include "extension/offload/shared_state.h"
#include "extension/pg/base.h"
#include "extension/planner/nodes.h"

extern "C" {

PG_MODULE_MAGIC;  // NOLINT(clang-diagnostic-missing-designated-field-initializers)

PGDLLEXPORT void _PG_init() {  // NOLINT(bugprone-reserved-identifier)
  pgexact::settings::define();
  pgexact::node::install();
  if (!process_shared_preload_libraries_in_progress) return;
  pgexact::request_shared_state();
  pgexact::register_launcher();
}
}
