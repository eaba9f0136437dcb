#include "graph/graph.h"

#include <numeric>

#include "graph/parents_kernel.h"
#include "util/memory.h"
#include "util/range.h"

namespace pgexact {
namespace {

constexpr size_t items_per_pause = size_t{1} << 16;
constexpr size_t ahead = 12;  // for prefetching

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
    const std::span firsts(firsts_.data(), graph.spec.nodes + size_t{1});
    std::ranges::fill(firsts, 0);
    const std::span<const Edge> edges = graph.edges;
    const bool either_way = graph.spec.rule == LevelRule::nearest_either_way;
    for_each_number(edges.size(), pause, [=](size_t i) {
      ++firsts[edges[i].source];
      if (either_way) ++firsts[edges[i].target];
    });
    std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
    const auto add = [&, targets = targets_.data()](auto from, auto to) {
      for_each_number(edges.size(), pause, [=](size_t i) {
        if (i + 4 * ahead < edges.size()) {
          __builtin_prefetch(&firsts[edges[i + 4 * ahead].*from]);
          __builtin_prefetch(targets + firsts[edges[i + 2 * ahead].*from], 1);
        }
        targets[--firsts[edges[i].*from]] = edges[i].*to;
      });
    };
    add(&Edge::source, &Edge::target);
    if (either_way) add(&Edge::target, &Edge::source);
  }

  static size_t count(const Graph& graph) {
    return graph.edges.size() * (graph.spec.rule == LevelRule::nearest_either_way ? 2 : 1);
  }

  // Gives `visit` each of the queue's nodes with its neighbours, while the visits add to the queue.
  template <class Visit>
  void drain(std::vector<uint32_t>& queue, const Pause& pause, Visit visit) const {
    for (size_t i = 0, work = 0; i < queue.size(); ++i) {
      if (i + 2 * ahead < queue.size()) {
        __builtin_prefetch(&firsts_[queue[i + 2 * ahead]]);
        __builtin_prefetch(&targets_[firsts_[queue[i + ahead]]]);
        __builtin_prefetch(&targets_[firsts_[queue[i + ahead] + 1]]);
      }
      const uint32_t node = queue[i];
      const std::span<const uint32_t> own(&targets_[firsts_[node]], &targets_[firsts_[node + 1]]);
      visit(node, own);
      work += 1 + own.size();
      if (work < items_per_pause) continue;
      pause();
      work = 0;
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
  std::vector<bool> is_reached(graph.spec.nodes);  // fits a cache where the levels do not
  std::fill_n(is_reached.begin(), queue.size(), true);
  uint32_t level = 0;
  size_t left = queue.size();  // in that level
  size_t level_end = left;
  Neighbours(graph, pause)
      .drain(queue, pause, [&](uint32_t /*node*/, std::span<const uint32_t> targets) {
        if (left-- == 0) {
          left = queue.size() - std::exchange(level_end, queue.size()) - 1;
          ++level;
        }
        for (const uint32_t target :
             targets.first(level < graph.spec.last_level ? targets.size() : 0)) {
          if (is_reached[target]) continue;
          is_reached[target] = true;
          levels[queue.emplace_back(target)] = level + 1;
        }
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
  Neighbours(graph, pause)
      .drain(queue, pause, [&](uint32_t node, std::span<const uint32_t> targets) {
        for (const uint32_t target : targets) {
          if (--unvisited[target] == 0) levels[queue.emplace_back(target)] = levels[node] + 1;
        }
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
  std::rotate(cycle.begin(), std::ranges::min_element(cycle), cycle.end());
  return cycle;
}

}  // namespace pgexact
