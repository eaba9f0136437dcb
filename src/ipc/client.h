// A backend's end of a connection to the worker, for one thread and one request at a time. Every
// failure throws ConnectionError. Reuse a client only while it is idle().
#pragma once

#include <functional>
#include <string>

#include "ipc/protocol.h"
#include "ipc/shared_area.h"
#include "ipc/socket.h"

namespace pgexact::ipc {

// Returns once the descriptor is readable, or throws. It is called anew whenever the worker says
// that a request is making progress, so a timeout in it tells a worker that hangs from one that is
// busy.
using Wait = std::function<void(int fd)>;

struct Traffic {
  uint64_t sent = 0;
  uint64_t received = 0;
};

class Client {
 public:
  // Makes the shared area and shakes hands.
  Client(Socket socket, Wait wait);

  const SharedArea& shared_area() const { return shared_area_; }

  void send(const Request& request);
  // Throws ConnectionError, with the worker's words, for a request that failed.
  Reply receive();
  Reply call(const Request& request);
  // Sends a request that has no reply.
  void tell(const Request& request);

  // False while a reply or an upload is owed, or after a failure.
  bool idle() const { return idle_ && !owes_upload; }

  bool owes_upload = false;

  Traffic traffic;  // bytes through the shared area, counted by those who put them there

 private:
  Client(Socket socket, Wait wait, const Descriptor& memory);

  Socket socket_;
  Wait wait_;
  SharedArea shared_area_;
  bool idle_ = false;
  double spin_ = 0;
};

}  // namespace pgexact::ipc
