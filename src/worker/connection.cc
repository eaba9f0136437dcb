#include "worker/connection.h"

#include <optional>

#include "core/job.h"
#include "ipc/protocol.h"
#include "ipc/segment.h"

namespace pgexact {
namespace {

using ipc::Reply;
using ipc::require;

// Pinning costs milliseconds, which only a connection that moves this much earns back.
constexpr size_t bytes_before_pinning = 2 * ipc::input_bytes;

class Connection {
 public:
  Connection(Worker& worker, const ipc::Socket& socket, const ipc::Descriptor& memory)
      : worker_(worker), socket_(socket), segment_(memory) {}

  void answer(const ipc::Request& request) {
    const std::optional<Reply> reply = std::visit(
        [this](const auto& message) -> std::optional<Reply> { return on(message); }, request);
    if (reply) socket_.send(ipc::bytes_of(*reply));
  }

 private:
  static Reply on(const ipc::Hello& /*hello*/) { throw ipc::ConnectionError("second handshake"); }

  Reply on(const ipc::OpenJob& open) {
    job_.emplace(worker_.device(), open.spec,
                 [this] { require(!socket_.closed_by_peer(), "connection closed"); });
    return {};
  }

  Reply on(const ipc::AddQueries& add) {
    require(job_ && add.rows <= job_->spec().queries - job_->queries_added(), "too many queries");
    require(job_->queries_added() == 0 || tagged_ == (add.tagged != 0), "tags on some rows only");
    tagged_ = add.tagged != 0;
    ipc::Cursor input = segment_.input();
    job_->add_queries(take_rows(input, add.rows, tagged_));
    return {};
  }

  Reply on(const ipc::RunStep& run) {
    require(job_ && job_->queries_added() == job_->spec().queries, "step before the queries");
    const JobSpec& spec = job_->spec();
    const bool neighbours = spec.output == Output::neighbours;
    require(run.rows <= spec.tile_rows && (run.rows > 0 || job_->tile_rows() > 0) &&
                run.first_query < spec.queries && (run.k > 0 || !neighbours),
            "step out of range");
    ipc::Cursor input = segment_.input();
    const TaggedRows tile = take_rows(input, run.rows, run.tagged != 0);
    const std::span<const double> cutoffs = input.take<double>(neighbours ? spec.queries : 0);
    const StepResult result = job_->run({tile, run.first_query, run.k, cutoffs, run.rows_before});
    ipc::Cursor output = segment_.output();
    output.put(result.matches);
    output.put(result.values);
    return {ipc::Outcome::done, result.end_query, result.matches.size() + result.values.size()};
  }

  std::nullopt_t on(const ipc::CloseJob& /*close*/) {
    job_.reset();
    return std::nullopt;
  }

  TaggedRows take_rows(ipc::Cursor& input, size_t count, bool tagged) {
    const Shape shape = job_->spec().shape;
    const std::span<const std::byte> bytes = input.take<std::byte>(count * shape.row_bytes());
    note_transfer(bytes.size());
    return {{bytes.data(), count, shape}, input.take<int64_t>(tagged ? count : 0)};
  }

  // Past the budget, copies stay unpinned and a later transfer tries again.
  void note_transfer(size_t bytes) {
    transferred_ += bytes;
    if (pin_ || transferred_ < bytes_before_pinning) return;
    transferred_ = 0;
    Budget::Share share = worker_.pinned().try_take(ipc::input_bytes);
    if (share) pin_ = worker_.device().pin(segment_.input_area());
    if (pin_) pinned_share_ = std::move(share);
  }

  Worker& worker_;
  const ipc::Socket& socket_;
  ipc::Segment segment_;
  size_t transferred_ = 0;
  Budget::Share pinned_share_;
  std::shared_ptr<void> pin_;
  std::optional<Job> job_;
  bool tagged_ = false;
};

void converse(Worker& worker, const ipc::Socket& socket) {
  std::array<std::byte, ipc::max_packet_bytes> buffer{};
  ipc::Descriptor memory;
  const ipc::Request first = ipc::decode(socket.receive(buffer, &memory));
  const auto* hello = std::get_if<ipc::Hello>(&first);
  require(hello != nullptr, "no handshake");
  require(hello->version == ipc::protocol_version, "worker speaks another protocol version");
  Connection connection(worker, socket, memory);
  memory = {};
  socket.send(ipc::bytes_of(Reply{}));
  while (true) connection.answer(ipc::decode(socket.receive(buffer)));
}

// A backend that has left is no error: that is how it cancels a request.
void report(Worker& worker, const ipc::Socket& socket, const char* error) {
  try {
    if (socket.closed_by_peer()) return;
    worker.note_error(error);
    Reply reply{ipc::Outcome::failed};
    reply.error.assign(error);
    socket.send(ipc::bytes_of(reply));
  } catch (const ipc::ConnectionError&) {
    // It left just now.
  }
}

}  // namespace

void serve_connection(Worker& worker, const ipc::Socket& socket) {
  try {
    converse(worker, socket);
  } catch (const DeviceError& error) {
    report(worker, socket, error.what());
    throw;
  } catch (const std::exception& error) {
    report(worker, socket, error.what());
  }
}

}  // namespace pgexact
