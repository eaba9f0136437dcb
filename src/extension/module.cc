// The library's entry point.
#include "extension/launcher.h"
#include "extension/node/node.h"
#include "extension/pg.h"
#include "extension/settings.h"
#include "extension/shared_state.h"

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
