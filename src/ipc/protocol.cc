#include "ipc/protocol.h"

#include <limits>

namespace pgexact::ipc {
namespace {

void check(const Hello& /*hello*/) {}
void check(const CloseJob& /*close*/) {}

void check(const EvictIndex& /*evict*/) {}
void check(const ListIndexes& /*list*/) {}
void check(const ListRecall& /*list*/) {}

void check(const Describe& /*describe*/) {}

bool within(Range range, size_t most_first, size_t most_count) {
  return range.first <= most_first && range.count <= most_count;
}

void check(const IndexState& index) {
  require(is_valid(index.id.codec), "unknown codec");
  require(index.change >= 1 && index.slots <= max_slots &&
              index.id.filter_columns <= max_filter_columns,
          "index out of range");
}

void check(const ReadRows& read) {
  check(read.index);
  require(within(read.slots, max_slots, max_slots), "slot out of range");
}

void check(const ScanIndex& scan) {
  check(scan.index);
  require(scan.queries <= max_scan_queries && scan.ranges <= max_ranges &&
              (scan.ranges >= 1 || scan.queries == 0) && scan.wanted >= 1 && scan.enough >= 1 &&
              scan.sieve_steps <= max_sieve_steps && scan.wanted <= max_batch &&
              scan.queries * scan.wanted <= max_batch && scan.lag <= UINT32_MAX,
          "scan out of range");
  require(
      scan.recall.share >= least_recall && scan.recall.share <= 1 && scan.recall.rows <= max_batch,
      "recall target out of range");
  require(scan.mask_words <= max_mask_words, "mask out of range");
  require(scan.sieve_words <= max_sieve_words, "sieve out of range");
  require(scan.tokens >= 1 && scan.tokens <= (scan.index.id.codec.has_tokens() ? UINT16_MAX : 1),
          "query out of range");
}

void check(const UploadRows& upload) {
  require(upload.slots >= 1 && upload.slots <= max_slots, "index out of range");
}

void check(const OpenJob& open) { require(open.spec.is_valid(), "job out of range"); }

void check(const AddEdges& add) {
  require(add.all <= max_graph_size && within(add.edges, add.all, add.all) &&
              add.edges.end() <= add.all,
          "edges out of range");
}

void check(const FindLevels& find) {
  const GraphSpec& graph = find.graph;
  require(graph.rule <= LevelRule::longest && graph.nodes >= 1 && graph.nodes <= max_graph_size &&
              graph.starts <= graph.nodes && within(find.nodes, graph.nodes, graph.nodes) &&
              find.nodes.end() <= graph.nodes,
          "nodes out of range");
}

void check(const MoveMachines& move) {
  require(move.machines >= 1 && move.steps >= 1 && move.steps <= max_machine_steps / move.machines,
          "steps out of range");
}

void check(const RunJob& run) {
  require(run.side <= Side::candidates && within(run.filled, max_job_rows, max_tile_rows) &&
              run.filled_cells <= max_tile_rows && within(run.copied, max_job_rows, max_job_rows) &&
              within(run.queries, max_job_rows, max_step_queries) &&
              within(run.rows, max_job_rows, max_job_rows) &&
              run.k <= std::numeric_limits<int32_t>::max() &&
              run.rows_before <= std::numeric_limits<int64_t>::max(),
          "step out of range");
}

void check(const AddUp& add) {
  require(within(add.queries, max_job_rows, max_summed_queries) &&
              within(add.groups, UINT32_MAX, max_job_rows),
          "step out of range");
}

template <size_t type = 0>
Request decode_as(uint32_t wanted, std::span<const std::byte> body) {
  if constexpr (type == std::variant_size_v<Request>) {
    throw ConnectionError("unknown message type");
  } else {
    if (wanted != type) return decode_as<type + 1>(wanted, body);
    const auto message = from_bytes<std::variant_alternative_t<type, Request>>(body);
    check(message);
    return message;
  }
}

}  // namespace

std::vector<std::byte> encode(const Request& request) {
  const auto type = static_cast<uint32_t>(request.index());
  const auto body = std::visit([](const auto& message) { return bytes_of(message); }, request);
  std::vector<std::byte> packet(sizeof type + body.size());
  std::memcpy(packet.data(), &type, sizeof type);
  std::memcpy(packet.data() + sizeof type, body.data(), body.size());
  return packet;
}

Request decode(std::span<const std::byte> packet) {
  require(packet.size() >= sizeof(uint32_t), "message has the wrong size");
  return decode_as(from_bytes<uint32_t>(packet.first(sizeof(uint32_t))),
                   packet.subspan(sizeof(uint32_t)));
}

}  // namespace pgexact::ipc
