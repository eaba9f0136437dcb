#include "graph/graph.h"

#include <numeric>

#include "graph/parents_kernel.h"
#include "util/memory.h"
#include "util/range.h"

namespace pgexact {
namespace {

constexpr size_t items_per_pause = size_t{1} << 16;

template <class Use>
void for_each_number(size_t count, const Pause& pause, Use use) {
  for (size_t first = 0; first < count; first += items_per_pause) {
    pause();
    for (size_t i = first, end = std::min(count, first + items_per_pause); i < end; ++i) use(i);
  }
}

// Each node's edges together.
class Neighbours {
 public:
  Neighbours(const Graph& graph, const Pause& pause)
      : firsts_(graph.spec.nodes + size_t{1}), targets_(count(graph)) {
    const auto for_each_edge = [&](auto use) {
      const bool either_way = graph.spec.rule == LevelRule::nearest_either_way;
      for_each_number(graph.edges.size(), pause, [&](size_t i) {
        use(graph.edges[i].source, graph.edges[i].target);
        if (either_way) use(graph.edges[i].target, graph.edges[i].source);
      });
    };
    const std::span firsts(firsts_.data(), graph.spec.nodes + size_t{1});
    std::ranges::fill(firsts, 0);
    for_each_edge([&](uint32_t source, uint32_t /*target*/) { ++firsts[source]; });
    std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
    for_each_edge([&](uint32_t source, uint32_t target) { targets_[--firsts[source]] = target; });
  }

  static size_t count(const Graph& graph) {
    return graph.edges.size() * (graph.spec.rule == LevelRule::nearest_either_way ? 2 : 1);
  }

  // Visits the edges of the queue's nodes in turn, while the visits add to it.
  template <class Visit>
  void drain(std::vector<uint32_t>& queue, const Pause& pause, Visit visit) const {
    constexpr size_t ahead = 8;
    for (size_t i = 0, work = 0; i < queue.size(); ++i) {
      if (i + 2 * ahead < queue.size()) {
        __builtin_prefetch(&firsts_[queue[i + 2 * ahead]]);
        __builtin_prefetch(&targets_[firsts_[queue[i + ahead]]]);
      }
      const uint32_t node = queue[i];
      for (size_t at = firsts_[node], end = firsts_[node + 1]; at < end; ++at) {
        if (++work % items_per_pause == 0) pause();
        visit(node, targets_[at]);
      }
    }
  }

 private:
  Array<uint32_t> firsts_;
  Array<uint32_t> targets_;
};

void find_nearest(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) {
  std::vector<uint32_t> queue(graph.spec.starts);
  queue.reserve(graph.spec.nodes);
  std::iota(queue.begin(), queue.end(), 0U);
  std::fill_n(levels.begin(), queue.size(), 0);
  Neighbours(graph, pause).drain(queue, pause, [&](uint32_t source, uint32_t target) {
    if (levels[target] != no_level || levels[source] == graph.spec.last_level) return;
    levels[target] = levels[source] + 1;
    queue.push_back(target);
  });
}

// The queue is in the order of the levels, so a node's last edge to be visited ends its longest
// chain.
void find_longest(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) {
  std::vector<uint32_t> unvisited(graph.spec.nodes);
  for_each_number(graph.edges.size(), pause, [&](size_t i) { ++unvisited[graph.edges[i].target]; });
  std::vector<uint32_t> queue;
  queue.reserve(graph.spec.nodes);
  for_each_number(levels.size(), pause, [&](size_t node) {
    if (unvisited[node] == 0) levels[queue.emplace_back(node)] = 0;
  });
  Neighbours(graph, pause).drain(queue, pause, [&](uint32_t source, uint32_t target) {
    if (--unvisited[target] == 0) levels[queue.emplace_back(target)] = levels[source] + 1;
  });
}

}  // namespace

void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) {
  std::ranges::fill(levels, no_level);
  (graph.spec.rule == LevelRule::longest ? find_longest : find_nearest)(graph, levels, pause);
}

size_t level_bytes(const Graph& graph) {
  return (Neighbours::count(graph) + size_t{3} * graph.spec.nodes) * sizeof(uint32_t);
}

void find_parents(const Graph& graph, std::span<const uint32_t> levels, std::span<uint32_t> parents,
                  const Pause& pause) {
  for (size_t end = graph.edges.size(); end > 0;) {
    pause();
    const size_t count = std::min(end, items_per_pause);
    simd::set_parents(graph.edges.subspan(end -= count, count),
                      graph.spec.rule == LevelRule::nearest_either_way, levels.data(),
                      parents.data());
  }
}

std::vector<uint32_t> nodes_by_level(std::span<const uint32_t> levels, const Pause& pause) {
  std::vector<uint32_t> firsts(1);
  for_each_number(levels.size(), pause, [&](size_t node) {
    if (levels[node] == no_level) return;
    if (levels[node] + size_t{1} >= firsts.size()) firsts.resize(levels[node] + size_t{2});
    ++firsts[levels[node] + 1];
  });
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  std::vector<uint32_t> nodes(firsts.back());
  for_each_number(levels.size(), pause, [&](size_t node) {
    if (levels[node] != no_level) nodes[firsts[levels[node]]++] = static_cast<uint32_t>(node);
  });
  return nodes;
}

// Every node with no level has an edge from another, so a walk backwards must come round.
std::vector<uint32_t> find_cycle(const Graph& graph, std::span<const uint32_t> levels,
                                 const Pause& pause) {
  std::vector<uint32_t> before(levels.size());
  for_each_number(graph.edges.size(), pause, [&](size_t i) {
    const Edge edge = graph.edges[graph.edges.size() - 1 - i];
    if (levels[edge.source] == no_level) before[edge.target] = edge.source;
  });
  auto node = static_cast<uint32_t>(std::ranges::find(levels, no_level) - levels.begin());
  for_each_number(levels.size(), pause, [&](size_t /*step*/) { node = before[node]; });
  std::vector<uint32_t> cycle{node};
  while (before[cycle.back()] != node) cycle.push_back(before[cycle.back()]);
  std::ranges::reverse(cycle);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  return cycle;
}

}  // namespace pgexact
