#include "worker/graph_requests.h"

#include "graph/transition_table.h"

namespace pgexact {

using ipc::Outcome;
using ipc::Reply;
using ipc::require;

Reply GraphRequests::on(const ipc::AddEdges& add) try {
  if (add.edges.first == 0) {
    graph_.reset();
    graph_ = {worker_.host().device().memory().take(add.all * sizeof(Edge)), Array<Edge>(add.all),
              add.all};
  }
  require(graph_ && add.edges.first == graph_->count && add.all == graph_->capacity,
          "edges out of order");
  const std::span own(graph_->edges.data() + add.edges.first, add.edges.count);
  std::ranges::copy(transfer_.input().take<Edge>(own.size()), own.begin());
  uint32_t last = 0;
  for (const Edge edge : own) last = std::max({last, edge.source, edge.target});
  graph_->nodes = std::max(graph_->nodes, last + size_t{1});
  graph_->count = add.edges.end();
  return {};
} catch (const std::bad_alloc&) {
  return {Outcome::no_room};
}

Reply GraphRequests::on(const ipc::FindLevels& find) try {
  require(graph_ && graph_->nodes <= find.graph.nodes, "nodes out of range");
  std::vector<uint32_t>& levels = graph_->levels;
  if (find.nodes.first == 0) {
    const Budget::Share share =
        worker_.host().device().memory().take(find.graph.nodes * sizeof(uint32_t));
    levels.resize(find.graph.nodes);
    worker_.graphs().find_levels({find.graph, {graph_->edges.data(), graph_->count}}, levels,
                                 pause_);
  }
  require(find.nodes.end() <= levels.size(), "nodes out of range");
  transfer_.output().put<uint32_t>(std::span(levels).subspan(find.nodes.first, find.nodes.count));
  if (find.nodes.end() == levels.size()) graph_.reset();
  return {};
} catch (const std::bad_alloc&) {
  graph_.reset();
  return {Outcome::no_room};
}

Reply GraphRequests::on(const ipc::MoveMachines& move) try {
  ipc::Cursor input = transfer_.input();
  const std::vector<uint64_t> required = input.copy<uint64_t>(move.transitions);
  const std::vector<Move> moves = input.copy<Move>(move.transitions);
  std::vector<Machine> machines = input.copy<Machine>(move.machines);
  require(is_valid({required, moves}, machines), "state out of range");
  worker_.graphs().move({required, moves}, static_cast<uint32_t>(move.steps), machines);
  transfer_.output().put<Machine>(machines);
  return {};
} catch (const std::bad_alloc&) {
  return {Outcome::no_room};
}

}  // namespace pgexact
