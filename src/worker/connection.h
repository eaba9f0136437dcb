// The worker's end of one backend's connection. Each connection has a thread of its own. A bad
// request gets an error reply and closes only that connection.
#pragma once

#include "ipc/socket.h"
#include "worker/worker.h"

namespace pgexact {

// Answers requests until the backend closes or a request fails, and frees all that it held.
// Throws only DeviceError.
void serve_connection(Worker& worker, const ipc::Socket& socket);

}  // namespace pgexact
