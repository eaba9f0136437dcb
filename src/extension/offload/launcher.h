// The background worker that starts, watches and restarts pgexact-worker.
//
// A background worker that crashes restarts the whole cluster; a child of one does not. So all
// that touches a GPU is in the child, and the launcher only watches.
#pragma once

namespace pgexact {

// Call only while shared_preload_libraries is being loaded.
void register_launcher();

// Asks the postmaster for a launcher, unless one runs, is on its way or is forbidden. It does not
// wait, and raises no error. The launcher takes its settings from the server's configuration, so
// the caller chooses nothing about it.
void start_launcher();

}  // namespace pgexact
