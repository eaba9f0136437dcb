// Answers one connection's requests about graphs and state machines, on that connection's thread.
// It has at most one graph. A request that is out of range throws ConnectionError.
#pragma once

#include <optional>

#include "worker/transfer.h"

namespace pgexact {

class GraphRequests {
 public:
  GraphRequests(Worker& worker, Transfer& transfer, Pause pause)
      : worker_(worker), transfer_(transfer), pause_(std::move(pause)) {}

  ipc::Reply on(const ipc::AddEdges& add);
  ipc::Reply on(const ipc::FindLevels& find);
  ipc::Reply on(const ipc::MoveMachines& move);

 private:
  struct HeldGraph {
    Budget::Share share;
    Array<Edge> edges;
    size_t capacity;
    size_t count = 0;
    size_t nodes = 0;  // one more than the highest node of any edge
    std::vector<uint32_t> levels{};
  };

  Worker& worker_;
  Transfer& transfer_;
  Pause pause_;
  std::optional<HeldGraph> graph_;
};

}  // namespace pgexact
