// A graph as a list of edges between numbered nodes, and what can be read off its nodes' levels.
//
// A level depends only on the graph, so every device finds the same. Parents and cycles follow from
// the levels and the order of the edges.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "util/pause.h"

namespace pgexact {

inline constexpr size_t max_graph_size = INT32_MAX;  // nodes, or edges
inline constexpr uint32_t no_level = UINT32_MAX;

struct Edge {
  uint32_t source;
  uint32_t target;
};

enum class LevelRule : uint32_t {
  nearest,             // the fewest edges from a start
  nearest_either_way,  // the same, where an edge leads both ways
  longest,             // the longest chain that leads to the node; none if a cycle does
};

struct GraphSpec {
  LevelRule rule;
  uint32_t nodes;
  uint32_t starts;      // the first so many nodes
  uint32_t last_level;  // nodes that are farther from a start get none
};

struct Graph {
  GraphSpec spec;
  std::span<const Edge> edges;
};

// On one thread, in time that follows the nodes and edges, and in level_bytes() of memory.
void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause);
size_t level_bytes(const Graph& graph);

// For each node past the starts that has a level: the other end of the first edge that reaches it
// from the level before.
void find_parents(const Graph& graph, std::span<const uint32_t> levels, std::span<uint32_t> parents,
                  const Pause& pause);

// The nodes that have a level, by level and then by number.
std::vector<uint32_t> nodes_by_level(std::span<const uint32_t> levels, const Pause& pause);

// Under LevelRule::longest, where some node has no level: a cycle's nodes, in its edges' direction.
std::vector<uint32_t> find_cycle(const Graph& graph, std::span<const uint32_t> levels,
                                 const Pause& pause);

}  // namespace pgexact
