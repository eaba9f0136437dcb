#include "worker/connection.h"

#include <sys/socket.h>

#include <optional>

#include "ipc/protocol.h"
#include "util/spill_file.h"
#include "worker/graph_requests.h"
#include "worker/index_requests.h"
#include "worker/job_requests.h"

namespace pgexact {
namespace {

using ipc::Reply;
using ipc::require;

class Connection : JobRequests, IndexRequests, GraphRequests {
 public:
  Connection(Worker& worker, Transfer& transfer, const Pause& pause)
      : JobRequests(worker, transfer, pause),
        IndexRequests(worker.resident_indexes(), transfer, pause),
        GraphRequests(worker, transfer, pause),
        worker_(worker),
        output_(transfer.output()) {
    ++worker.connections;
  }
  ~Connection() { --worker_.connections; }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  std::optional<Reply> answer(const ipc::Request& request) {
    return std::visit(
        [this](const auto& message) -> std::optional<Reply> { return this->on(message); }, request);
  }

 private:
  using GraphRequests::on;
  using IndexRequests::on;
  using JobRequests::on;
  static Reply on(const ipc::Hello& /*hello*/) { throw ipc::ConnectionError("second handshake"); }

  Reply on(const ipc::Describe& describe) {
    if (describe.calibrate != 0) worker_.calibrate();
    ipc::Cursor(output_).take<ipc::Status>(1)[0] = worker_.status();
    return {};
  }

  Worker& worker_;
  ipc::Cursor output_;
};

// The Pause of a connection's requests, for any thread. It throws if the backend has gone, and
// otherwise sends a reply of `working` now and then, so that the backend does not time out.
class Heartbeat {
 public:
  explicit Heartbeat(const ipc::Socket& socket) : socket_(socket) {}

  void begin_request() { last_ = monotonic_seconds(); }

  void beat() {
    require(!socket_.closed_by_peer(), "connection closed");
    const double now = monotonic_seconds();
    double last = last_;
    if (now - last < ipc::working_interval || !last_.compare_exchange_strong(last, now)) return;
    // It is left out if the backend is not reading, since the device must not wait for that.
    const Reply working{ipc::Outcome::working};
    ::send(socket_.fd(), &working, sizeof working, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

 private:
  const ipc::Socket& socket_;
  std::atomic<double> last_ = 0;
};

void converse(Worker& worker, const ipc::Socket& socket) {
  std::array<std::byte, ipc::max_packet_bytes> buffer{};
  ipc::Descriptor memory;
  const ipc::Request first = ipc::decode(socket.receive(buffer, &memory));
  const auto* hello = std::get_if<ipc::Hello>(&first);
  require(hello != nullptr, "no handshake");
  require(hello->version == ipc::protocol_version, "worker speaks another protocol version");
  Transfer transfer(worker, memory);
  Heartbeat heartbeat(socket);
  Connection connection(worker, transfer, [&] { heartbeat.beat(); });
  memory = {};
  socket.send(ipc::bytes_of(Reply{}));
  for (double spin = 0, last_pause = 0;;) {
    const Stopwatch pause;
    // Polls only if the backend's last request came within that time.
    if (last_pause < spin) socket.spin_until_readable(spin);
    const ipc::Request request = ipc::decode(socket.receive(buffer));
    last_pause = pause.seconds();
    heartbeat.begin_request();
    const std::optional<Reply> reply = connection.answer(request);
    if (reply) socket.send(ipc::bytes_of(*reply));
    spin = reply ? reply->spin : 0;
  }
}

// A backend that has left is no error: that is how it cancels a request.
void report(Worker& worker, const ipc::Socket& socket, const char* error,
            ipc::Outcome outcome = ipc::Outcome::failed) {
  try {
    if (socket.closed_by_peer()) return;
    worker.note_error(error);
    Reply reply{outcome};
    reply.error.assign(error);
    socket.send(ipc::bytes_of(reply));
  } catch (const ipc::ConnectionError&) {
    // The backend closed the connection after the check above.
  }
}

}  // namespace

void serve_connection(Worker& worker, const ipc::Socket& socket) {
  try {
    converse(worker, socket);
  } catch (const DeviceError& error) {
    report(worker, socket, error.what());
    throw;
  } catch (const SpillFileError& error) {
    worker.resident_indexes().stop_spilling();
    report(worker, socket, error.what(), ipc::Outcome::exhausted);
  } catch (const std::bad_alloc& error) {
    report(worker, socket, error.what(), ipc::Outcome::exhausted);
  } catch (const std::exception& error) {
    report(worker, socket, error.what());
  }
}

}  // namespace pgexact
