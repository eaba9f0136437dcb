#include "ipc/remote_graphs.h"

namespace pgexact::ipc {

static_assert(max_sent_transitions * (sizeof(uint64_t) + sizeof(Move)) +
                  max_sent_machines * sizeof(Machine) + 128 <=
              input_bytes);

void RemoteGraphs::call(const Request& request, const Cursor& input) {
  client_.traffic.sent += input.used();
  if (client_.call(request).outcome == Outcome::done) return;
  client_.owes_upload = false;
  throw ConnectionError("out of device memory", Cause::no_room);
}

void RemoteGraphs::find_levels(const Graph& graph, std::span<uint32_t> levels,
                               const Pause& /*pause*/) {
  client_.owes_upload = true;  // so that an error drops the connection, and the graph with it
  const Range all{0, graph.edges.size()};
  Range edges{};
  do {
    edges = Range{edges.end(), input_bytes / sizeof(Edge)}.within(all);
    Cursor input = client_.shared_area().input();
    input.put(graph.edges.subspan(edges.first, edges.count));
    call(AddEdges{edges, all.count}, input);
  } while (edges.end() < all.end());
  for (Range nodes{}; nodes.end() < levels.size();) {
    nodes = Range{nodes.end(), output_bytes / sizeof(uint32_t)}.within({0, levels.size()});
    call(FindLevels{graph.spec, nodes}, client_.shared_area().input());
    std::ranges::copy(client_.shared_area().output().take<uint32_t>(nodes.count),
                      &levels[nodes.first]);
  }
  client_.traffic.received += levels.size_bytes();
  require(std::ranges::all_of(
              levels, [&](uint32_t level) { return level < levels.size() || level == no_level; }),
          "level out of range");
  client_.owes_upload = false;
}

void RemoteGraphs::move(const Transitions& table, uint32_t steps, std::span<Machine> machines) {
  require(table.moves.size() <= max_sent_transitions, "too many transitions for the worker",
          Cause::no_room);
  Cursor input = client_.shared_area().input();
  input.put(table.required);
  input.put(table.moves);
  input.put<Machine>(machines);
  call(MoveMachines{table.moves.size(), machines.size(), steps}, input);
  const std::vector<Machine> moved = client_.shared_area().output().copy<Machine>(machines.size());
  require(
      std::ranges::all_of(
          moved, [&](const Machine& one) { return one.state < table.moves.size() - last_stops; }),
      "state out of range");
  std::ranges::copy(moved, machines.begin());
  client_.traffic.received += machines.size_bytes();
}

}  // namespace pgexact::ipc
