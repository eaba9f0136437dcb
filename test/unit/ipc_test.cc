// The protocol's decoder, and a worker's connection over a socket pair.
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "device/cpu/cpu_device.h"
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
  std::vector<Match> matches;
  const StepResult result = job.finish(matches);
  REQUIRE(result.matches.size() == 20);
  for (const Match& match : result.matches) {
    REQUIRE((match.row == match.query + 30 && match.distance == 0));
  }
}

constexpr ipc::IndexState small_index{
    {{1, 1}, 2, 3, {CodecKind::int8, Metric::l2, Precision::float64, 8}, 0, 4}, 1, 128, {}, {}};
constexpr ipc::ScanIndex small_scan{small_index, 1, 1, 0, 8, 0, 0, 8, 0, 0};

// What the worker says to the last of these requests, or nothing if it takes them all. Before each,
// `input` is put in the shared area.
std::string complaint(Served& served, const std::vector<ipc::Request>& requests,
                      const std::vector<uint64_t>& input = {}) {
  ipc::Client client = served.connect();
  for (const ipc::Request& request : requests) {
    client.shared_area().input().put<uint64_t>(input);
    try {
      client.call(request);
    } catch (const ConnectionError& error) {
      REQUIRE(&request == &requests.back());
      return error.what();
    }
  }
  return "";
}

// The decoder takes the message with the field at its limit, and refuses it beyond.
template <class Message, class Field>
void require_limit(Message message, const Field& field, size_t most) {
  CAPTURE(most);
  auto& value = std::invoke(field, message);
  using Number = std::remove_reference_t<decltype(value)>;
  value = static_cast<Number>(most);
  REQUIRE_NOTHROW(ipc::decode(ipc::encode(message)));
  for (const size_t beyond : {most + 1, SIZE_MAX}) {
    value = static_cast<Number>(beyond);
    REQUIRE_THROWS_AS(ipc::decode(ipc::encode(message)), ConnectionError);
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

TEST_CASE("the decoder refuses each length of a search past its limit", "[worker]") {
  using ipc::ScanIndex;
  require_limit(small_scan, &ScanIndex::queries, ipc::max_scan_queries);
  require_limit(small_scan, &ScanIndex::ranges, max_ranges);
  require_limit(small_scan, &ScanIndex::wanted, max_batch);
  require_limit(small_scan, &ScanIndex::mask_words, ipc::max_mask_words);
  require_limit(small_scan, &ScanIndex::sieve_steps, max_sieve_steps);
  require_limit(small_scan, &ScanIndex::sieve_words, max_sieve_words);
  require_limit(small_scan, &ScanIndex::tokens, 1);
  require_limit(small_scan, &ScanIndex::lag, UINT32_MAX);
  require_limit(
      small_scan, [](auto& scan) -> auto& { return scan.index.slots; }, max_slots);
  require_limit(
      small_scan, [](auto& scan) -> auto& { return scan.index.id.filter_columns; },
      max_filter_columns);
  ScanIndex other = small_scan;
  other.queries = 4;
  require_limit(other, &ScanIndex::wanted, max_batch / 4);
  for (const auto& [kind, metric, dims] : {std::tuple{CodecKind::int8, Metric::l2, max_dims},
                                           {CodecKind::l1, Metric::l1, max_dims},
                                           {CodecKind::bits, Metric::hamming, max_bits},
                                           {CodecKind::sparse, Metric::l2, max_sparse_dims},
                                           {CodecKind::tokens, Metric::maxsim, max_dims}}) {
    other.index.id.codec = {kind, metric, Precision::float64, 8};
    require_limit(
        other, [](auto& scan) -> auto& { return scan.index.id.codec.dims; }, dims);
  }
  require_limit(other, &ScanIndex::tokens, UINT16_MAX);
  require_limit(ipc::UploadRows{}, &ipc::UploadRows::slots, max_slots);
  require_limit(
      ipc::ReadRows{small_index, {}}, [](auto& read) -> auto& { return read.slots.first; },
      max_slots);
  require_limit(
      ipc::ReadRows{small_index, {}}, [](auto& read) -> auto& { return read.slots.count; },
      max_slots);
}

TEST_CASE("the decoder refuses each length of a job or a graph past its limit", "[worker]") {
  for (const auto& [element, metric, dims] : {std::tuple{Element::float64, Metric::l2, max_dims},
                                              {Element::bit, Metric::subset, 2 * max_bits},
                                              {Element::sparse, Metric::l2, max_sparse_dims}}) {
    const ipc::OpenJob open{{Output::pairs, metric, {element, 8}, 1, 1}, {}};
    require_limit(
        open, [](auto& one) -> auto& { return one.spec.shape.dims; }, dims);
    require_limit(
        open, [](auto& one) -> auto& { return one.spec.queries; }, max_job_rows);
    require_limit(
        open, [](auto& one) -> auto& { return one.spec.rows; }, max_job_rows);
  }
  const auto require_range = [](const auto& message, auto range, size_t first, size_t count) {
    require_limit(
        message, [&](auto& one) -> auto& { return (one.*range).first; }, first);
    require_limit(
        message, [&](auto& one) -> auto& { return (one.*range).count; }, count);
  };
  using ipc::RunJob;
  require_range(RunJob{}, &RunJob::filled, max_job_rows, max_tile_rows);
  require_range(RunJob{}, &RunJob::queries, max_job_rows, max_step_queries);
  require_range(RunJob{}, &RunJob::rows, max_job_rows, max_job_rows);
  require_range(RunJob{}, &RunJob::copied, max_job_rows, max_job_rows);
  require_limit(RunJob{}, &RunJob::side, 1);
  require_limit(RunJob{}, &RunJob::k, INT32_MAX);
  require_limit(RunJob{}, &RunJob::rows_before, INT64_MAX);
  require_limit(RunJob{}, &RunJob::filled_cells, max_tile_rows);
  require_range(ipc::AddUp{}, &ipc::AddUp::queries, max_job_rows, max_summed_queries);
  require_range(ipc::AddUp{}, &ipc::AddUp::groups, UINT32_MAX, max_job_rows);
  require_limit(ipc::AddEdges{}, &ipc::AddEdges::all, max_graph_size);
  require_range(ipc::AddEdges{{}, 9}, &ipc::AddEdges::edges, 9, 9);
  const ipc::FindLevels find{{LevelRule::nearest, 9, 1, 1}, {}};
  require_range(find, &ipc::FindLevels::nodes, 9, 9);
  require_limit(
      find, [](auto& one) -> auto& { return one.graph.nodes; }, max_graph_size);
  require_limit(
      find, [](auto& one) -> auto& { return one.graph.starts; }, 9);
  require_limit(ipc::MoveMachines{8, 4, 1}, &ipc::MoveMachines::steps, max_machine_steps / 4);
}

TEST_CASE("the worker refuses a search's lengths in the shared area", "[worker]") {
  Served served;
  const ipc::UploadRows upload{128, 1, 1, 1, {}};
  REQUIRE(complaint(served, {small_scan, upload}, {128}) == "slot out of range");
  REQUIRE(complaint(served, {small_scan, ipc::UploadRows{128, 1U << 20, 1, 1, {}}}) ==
          "data does not fit the shared area");
  REQUIRE(complaint(served, {small_scan, upload, small_scan}, {0, 128}).empty());
  REQUIRE(complaint(served, {small_scan}, {0, 1U << 20}) == "slot out of range");
  REQUIRE(complaint(served, {small_scan}, {64, 1}) == "slot ranges out of order");
  REQUIRE(complaint(served, {small_scan}, {128, SIZE_MAX}) == "slot ranges out of order");
  ipc::ScanIndex scan = small_scan;
  scan.ranges = 2;
  REQUIRE(complaint(served, {scan}, {128, 1, 0, 1}) == "slot ranges out of order");
  REQUIRE(complaint(served, {ipc::ReadRows{small_index, {0, 1U << 20}}}) == "slot out of range");

  // A step follows the range, at the next multiple of 64 bytes.
  scan = small_scan;
  scan.sieve_steps = 1;
  scan.sieve_words = 300;
  const auto sifting = [&](uint64_t kind, uint64_t column, uint64_t first, uint64_t count) {
    return complaint(served, {scan},
                     {0, 128, 0, 0, 0, 0, 0, 0, kind | column << 32, first | count << 32});
  };
  REQUIRE(sifting(sieve_ranges, 0, 44, 256).empty());
  for (const std::string& refused :
       {sifting(sieve_ranges, 1, 0, 2), sifting(sieve_ranges, 0, 45, 256),
        sifting(sieve_ranges, 0, UINT32_MAX, 2), sifting(sieve_ranges, 0, 0, 258),
        sifting(sieve_ranges, 0, 0, 1), sifting(sieve_set, 0, 0, 3), sifting(sieve_rows, 0, 0, 1),
        sifting(sieve_both, 0, 0, 0), sifting(99, 0, 0, 0)}) {
    REQUIRE(refused == "sieve out of range");
  }

  scan = small_scan;
  scan.index.id.index = 9;
  scan.index.id.codec = {CodecKind::tokens, Metric::maxsim, Precision::float64, 128};
  scan.tokens = UINT16_MAX;
  REQUIRE(complaint(served, {scan, upload, scan}, {0, 128}) == "data does not fit the shared area");
}

TEST_CASE("the worker refuses a job's and a graph's lengths in the shared area", "[worker]") {
  Served served;
  const ipc::OpenJob open{{Output::pairs, Metric::l2, {Element::sparse, 1U << 20}, 4, 4}, {}};
  const auto fill = [](size_t first, size_t nonzeros) {
    return ipc::RunJob{Side::queries,
                       0,
                       {first, 1},
                       {},
                       {},
                       0,
                       0,
                       divide_up(sparse_bytes(nonzeros), sparse_cell_bytes)};
  };
  REQUIRE(complaint(served, {open, fill(0, max_nonzeros)}, {max_nonzeros}).empty());
  REQUIRE(complaint(served, {open, fill(0, max_nonzeros + 1)}, {max_nonzeros + 1}) ==
          "sparse row out of range");
  REQUIRE(complaint(served, {open, fill(0, 1)}, {100}) == "sparse row out of range");
  REQUIRE(complaint(served, {open, fill(0, 9000), fill(1, 9000)}, {9000}) == "too many rows");

  const ipc::FindLevels find{{LevelRule::nearest, 9, 1, 1}, {0, 9}};
  REQUIRE(complaint(served, {ipc::AddEdges{{0, 1}, 1}, find}, {8}).empty());
  REQUIRE(complaint(served, {ipc::AddEdges{{0, 1}, 1}, find}, {9}) == "nodes out of range");
  REQUIRE(complaint(served, {ipc::AddEdges{{0, 1}, 3}, ipc::AddEdges{{2, 1}, 3}}) ==
          "edges out of order");
  REQUIRE(complaint(served, {ipc::AddEdges{{0, 2U << 20}, 2U << 20}}) ==
          "data does not fit the shared area");
  // Eight words of required bits come first, then eight moves, then the machine.
  std::vector<uint64_t> table(8 + 3 * 8 + 2);
  REQUIRE(complaint(served, {ipc::MoveMachines{8, 1, 1}}, table).empty());
  REQUIRE(complaint(served, {ipc::MoveMachines{7, 1, 1}}, table) == "state out of range");
  REQUIRE(complaint(served, {ipc::MoveMachines{SIZE_MAX, 1, 1}}) ==
          "data does not fit the shared area");
  table.back() = 1;
  REQUIRE(complaint(served, {ipc::MoveMachines{8, 1, 1}}, table) == "state out of range");
}

TEST_CASE("the core refuses what would overrun its buffers, in a backend too", "[worker]") {
  CpuDevice device(1);
  JobSpec wide = small_job;
  wide.shape.dims = max_dims + 1;
  REQUIRE_THROWS_AS(Job(device.joins(), wide, [] {}), std::length_error);
  RowBuffer rows = make_rows(Kind::gaussian, job_shape, small_job.queries + 1, 1);
  REQUIRE_THROWS_AS(rows.extend(1), std::length_error);
  Job job(device.joins(), small_job, [] {});
  REQUIRE_THROWS_AS(job.fill({Side::queries, 0, {rows.rows()}}), std::length_error);
  REQUIRE_THROWS_AS(job.fill({Side::candidates, 1, {rows.rows()}}), std::length_error);

  const std::vector<uint32_t> words(2 * max_nonzeros + 32, max_nonzeros + 1);
  const Vector large{words.data(), {Element::sparse, 1U << 20}};
  Job sparse(device.joins(), {Output::pairs, Metric::l2, large.shape, 9000, 9000}, [] {});
  REQUIRE_THROWS_AS(sparse.fill({Side::queries, 0, {Rows::of(large)}}), std::length_error);
  const auto codec = make_codec({CodecKind::sparse, Metric::l2, Precision::float32, 1U << 20});
  std::vector<std::byte> query;
  REQUIRE_THROWS_AS(codec->slots_for(Rows::of(large)), std::length_error);
  REQUIRE_THROWS_AS(codec->append_query({}, large, query), std::length_error);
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
  const auto copy = [](Range rows, size_t input_start = 0) {
    return ipc::RunJob{Side::queries, 0, {}, {}, {}, 0, 0, 0, rows, input_start};
  };
  const std::vector<std::vector<ipc::Request>> conversations{
      {open, fill(Side::candidates, {0, 9}), copy({1, 9})},
      {open, fill(Side::candidates, {0, 21}), copy({0, 20}), copy({0, 21})},
      {open, copy({}, ipc::input_bytes), copy({}, ipc::input_bytes + 1)},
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
