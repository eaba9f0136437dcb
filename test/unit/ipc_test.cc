// The protocol's decoder, and a worker's connection over a socket pair.
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "ipc/remote_job.h"
#include "support.h"
#include "worker/connection.h"
#include "worker/devices.h"

namespace pgexact::test {
namespace {

using ipc::ConnectionError;

// A worker in this process. It serves each connection in a thread, over a socket pair.
class Served {
 public:
  ~Served() {
    for (std::thread& thread : threads_) thread.join();
  }

  ipc::Socket open() {
    auto ends = ipc::Socket::pair();
    threads_.emplace_back(
        [this, socket = std::move(ends.second)] { serve_connection(worker, socket); });
    return std::move(ends.first);
  }
  ipc::Client connect() {
    return {open(), [](int /*fd*/) {}};
  }

  Worker worker{open_devices({"cpu", 2, size_t{64} << 20}), 0};

 private:
  std::vector<std::thread> threads_;
};

std::string refusal(const ipc::Socket& socket) {
  std::array<std::byte, ipc::max_packet_bytes> buffer{};
  const auto reply = ipc::from_bytes<ipc::Reply>(socket.receive(buffer));
  REQUIRE(reply.outcome == ipc::Outcome::failed);
  REQUIRE_THROWS_AS(socket.receive(buffer), ConnectionError);
  return std::string(reply.error.view());
}

constexpr Shape job_shape{Element::float32, 24};
constexpr JobSpec small_job{Output::neighbours, Metric::l2, job_shape, 20, 100};

void require_working_job(ipc::Client& client) {
  const RowBuffer rows = make_rows(Kind::gaussian, job_shape, 100, 1);
  const std::vector<double> cutoffs(20, INFINITY);
  ipc::RemoteJob job(client, small_job, ipc::WhenFull::give_up);
  job.start({Side::queries, 0, {rows.rows().slice({30, 20})}}, {});
  job.start({Side::candidates, 0, {rows.rows()}}, {{0, 20}, {0, 100}, 1, cutoffs, 0});
  const StepResult result = job.finish();
  REQUIRE(result.matches.size() == 20);
  for (const Match& match : result.matches) {
    REQUIRE((match.row == match.query + 30 && match.distance == 0));
  }
}

}  // namespace

TEST_CASE("a connection runs one job after another", "[worker]") {
  Served served;
  ipc::Client client = served.connect();
  require_working_job(client);
  require_working_job(client);
  REQUIRE(client.idle());
}

TEST_CASE("a client counts the rows of all its jobs as bytes sent", "[worker]") {
  Served served;
  ipc::Client client = served.connect();
  require_working_job(client);
  require_working_job(client);
  REQUIRE(client.traffic.sent >= job_shape.row_bytes() * 240);
}

TEST_CASE("the decoder reads what the encoder wrote", "[worker]") {
  const std::vector<std::byte> packet = ipc::encode(ipc::OpenJob{small_job, {}});
  REQUIRE(std::get<ipc::OpenJob>(ipc::decode(packet)).spec.queries == 20);
}

TEST_CASE("the decoder refuses a truncated packet", "[worker]") {
  const std::vector<std::byte> packet = ipc::encode(ipc::OpenJob{small_job, {}});
  for (size_t size = 0; size < packet.size(); ++size) {
    REQUIRE_THROWS_AS(ipc::decode(std::span(packet).first(size)), ConnectionError);
  }
}

TEST_CASE("the decoder refuses an unknown message type", "[worker]") {
  std::vector<std::byte> packet = ipc::encode(ipc::OpenJob{small_job, {}});
  packet[0] = std::byte{200};
  REQUIRE_THROWS_AS(ipc::decode(packet), ConnectionError);
}

TEST_CASE("the decoder refuses a field that is out of range", "[worker]") {
  JobSpec wide = small_job;
  wide.shape.dims = max_dims + 1;
  REQUIRE_THROWS_AS(ipc::decode(ipc::encode(ipc::OpenJob{wide, {}})), ConnectionError);
}

TEST_CASE("the handshake refuses another protocol version", "[worker]") {
  Served served;
  const ipc::Socket newer = served.open();
  newer.send(ipc::encode(ipc::Hello{ipc::protocol_version + 1}), ipc::SharedArea::create().get());
  REQUIRE(refusal(newer) == "worker speaks another protocol version");
}

TEST_CASE("the handshake refuses a shared area that is not sealed", "[worker]") {
  Served served;
  const ipc::Descriptor unsealed(memfd_create("test", MFD_CLOEXEC));
  REQUIRE(ftruncate(unsealed.get(), ipc::input_bytes + ipc::output_bytes) == 0);
  const ipc::Socket shrinkable = served.open();
  shrinkable.send(ipc::encode(ipc::Hello{ipc::protocol_version}), unsealed.get());
  REQUIRE(refusal(shrinkable) == "shared area is not sealed at the right size");
}

TEST_CASE("the worker refuses an oversized packet", "[worker]") {
  Served served;
  const ipc::Socket wordy = served.open();
  wordy.send(std::vector<std::byte>(4096));
  REQUIRE(refusal(wordy) == "message is too long");
}

TEST_CASE("a bad request closes its own connection only", "[worker]") {
  Served served;
  ipc::Client bystander = served.connect();
  JobSpec many = small_job;
  many.shape.dims = 1000;
  many.queries = 5000;
  const ipc::OpenJob open{small_job, {}};
  const auto fill = [](Side side, Range rows) { return ipc::RunJob{side, 0, rows, {}, {}, 0, 0}; };
  const auto step = [](Range queries, Range rows) {
    return ipc::RunJob{Side::queries, 0, {}, queries, rows, 1, 0};
  };
  const std::vector<std::vector<ipc::Request>> conversations{
      {step({0, 1}, {0, 1})},
      {open, fill(Side::queries, {0, 21})},
      {open, fill(Side::queries, {1, 1})},
      {open, fill(Side::queries, {0, 20}), step({0, 20}, {0, 1})},
      {open, fill(Side::candidates, {0, 9}), step({SIZE_MAX, 2}, {0, 1})},
      {open, ipc::AddUp{{0, 1}, {0, 1}}},
      {ipc::OpenJob{many, {}}, fill(Side::queries, {0, 5000})},
      {ipc::UploadRows{1, 1, 1, 1, {}}},
      {ipc::Hello{ipc::protocol_version}}};
  for (const std::vector<ipc::Request>& requests : conversations) {
    ipc::Client client = served.connect();
    for (size_t i = 0; i + 1 < requests.size(); ++i) client.call(requests[i]);
    REQUIRE_THROWS_AS(client.call(requests.back()), ConnectionError);
    REQUIRE_FALSE(client.idle());
  }
  require_working_job(bystander);
}

}  // namespace pgexact::test
