#include "ipc/client.h"

namespace pgexact::ipc {

Client::Client(Socket socket, Wait wait)
    : Client(std::move(socket), std::move(wait), SharedArea::create()) {}

Client::Client(Socket socket, Wait wait, const Descriptor& memory)
    : socket_(std::move(socket)), wait_(std::move(wait)), shared_area_(memory) {
  socket_.send(encode(Hello{protocol_version}), memory.get());
  receive();
}

void Client::send(const Request& request) {
  require(idle_, "connection is not ready for a request");
  idle_ = false;
  socket_.send(encode(request));
}

Reply Client::receive() {
  std::array<std::byte, max_packet_bytes> buffer{};
  Reply reply{Outcome::working};
  while (reply.outcome == Outcome::working) {
    if (!socket_.spin_until_readable(std::exchange(spin_, 0))) wait_(socket_.fd());
    reply = from_bytes<Reply>(socket_.receive(buffer));
  }
  if (reply.outcome == Outcome::failed || reply.outcome == Outcome::exhausted) {
    throw ConnectionError(std::string(reply.error.view()),
                          reply.outcome == Outcome::failed ? Cause::broken : Cause::no_room);
  }
  idle_ = true;
  spin_ = reply.spin;
  return reply;
}

Reply Client::call(const Request& request) {
  send(request);
  return receive();
}

void Client::tell(const Request& request) {
  send(request);
  idle_ = true;
}

}  // namespace pgexact::ipc
