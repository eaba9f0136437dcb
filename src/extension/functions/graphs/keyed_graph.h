// A graph that is read from the user's queries, with each node's key. All of it is in memory.
#pragma once

#include "extension/functions/jobs/user_query.h"
#include "extension/monitor/progress.h"
#include "graph/graph.h"
#include "graph/node_numbers.h"

namespace pgexact {

class KeyedGraph {
 public:
  // Both must outlive it. Raises 42883 if the keys cannot be compared.
  KeyedGraph(const KeyType& key_type, Progress& progress) : tags_(key_type), progress_(progress) {}

  // Starts come first. Either raises 54000 past max_graph_size.
  void read_starts(const UserQuery& query);
  void read_edges(const UserQuery& query);

  Graph view(LevelRule rule, uint32_t last_level = no_level) const {
    return {{rule, static_cast<uint32_t>(numbers_.size()), starts_, last_level}, edges_};
  }
  Datum key_of(uint32_t node) const { return tags_.key_of(numbers_.name_of(node)); }

 private:
  // Calls `take` with the nodes of the rows' first so many columns, some rows at a time.
  void read(const UserQuery& query, size_t columns,
            const std::function<void(std::span<const uint32_t>)>& take);

  KeyTags tags_;
  Progress& progress_;
  NodeNumbers numbers_{check_interrupts};
  uint32_t starts_ = 0;
  std::vector<Edge, HostAllocator<Edge>> edges_;
};

}  // namespace pgexact
