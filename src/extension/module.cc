// The library's entry point.
#include <unistd.h>

#include "extension/index/am/methods.h"
#include "extension/offload/launcher.h"
#include "extension/offload/settings.h"
#include "extension/offload/shared_state.h"
#include "extension/pg/base.h"
#include "extension/planner/nodes.h"

extern "C" {

PG_MODULE_MAGIC;  // NOLINT(clang-diagnostic-missing-designated-field-initializers)

PGDLLEXPORT void _PG_init() {  // NOLINT(bugprone-reserved-identifier)
  // Releases before 0.3.0 left their socket in the data directory, where it makes pg_rewind fail.
  // Its folder stays, or pg_rewind would try to remove it from a target that still has the socket.
  unlink("pgsql_tmp.pgexact/worker");
  pgexact::settings::define();
  pgexact::node::install();
  pgexact::index::install_definition_check();
  if (!process_shared_preload_libraries_in_progress) return pgexact::attach_shared_state();
  pgexact::request_shared_state();
  pgexact::register_launcher();
}
}
