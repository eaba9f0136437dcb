// Levels of graphs and steps of state machines, on every device and SIMD target.
#include <random>

#include "device/cpu/cpu_device.h"
#include "graph/node_numbers.h"
#include "graph/transition_table.h"
#include "support.h"

namespace pgexact::test {
namespace {

const Pause no_pause = [] {};

// An edge leads at most `reach` nodes on, so a small reach makes a deep graph. None leads back.
std::vector<Edge> forward_edges(uint32_t nodes, size_t count, uint32_t reach) {
  std::mt19937 random(nodes);
  std::vector<Edge> edges;
  while (edges.size() < count) {
    const auto source = static_cast<uint32_t>(random() % nodes);
    const auto target = static_cast<uint32_t>(source + 1 + random() % reach);
    if (target < nodes) edges.push_back({source, target});
  }
  return edges;
}

// Goes over the edges until nothing changes.
std::vector<uint32_t> slow_levels(const Graph& graph) {
  const bool is_longest = graph.spec.rule == LevelRule::longest;
  std::vector<uint32_t> levels(graph.spec.nodes, no_level);
  std::fill_n(levels.begin(), is_longest ? graph.spec.nodes : graph.spec.starts, 0);
  const auto follow = [&](uint32_t from, uint32_t to) {
    if (is_longest) {
      levels[to] = std::max(levels[to], levels[from] + 1);
    } else if (levels[from] < graph.spec.last_level) {
      levels[to] = std::min(levels[to], levels[from] + 1);
    }
  };
  for (std::vector<uint32_t> before; before != levels;) {
    before = levels;
    for (const Edge edge : graph.edges) {
      follow(edge.source, edge.target);
      if (graph.spec.rule == LevelRule::nearest_either_way) follow(edge.target, edge.source);
    }
  }
  return levels;
}

void check_machines(GraphDevice& device) {
  std::mt19937_64 random(1);
  const auto state = [&] { return static_cast<int32_t>(random() % (1 + random() % 12)) - 3; };
  const auto few_bits = [&] {
    uint64_t bits = random();
    for (int i = 0; i < 3; ++i) bits &= random();
    return bits;
  };
  std::vector<Transition> transitions(150);
  for (Transition& one : transitions)
    one = {state(), state() * 2, few_bits(), few_bits(), few_bits()};
  const TransitionTable table(transitions);
  std::vector<Machine> machines(700);
  for (Machine& one : machines)
    one = {random(), *table.place_of(transitions[random() % 150].from), 0};
  REQUIRE(is_valid(table.view(), machines));
  std::vector<Machine> moved = machines;
  device.move(table.view(), 3, moved);
  device.move(table.view(), 40, moved);
  for (size_t i = 0; i < machines.size(); ++i) {
    int32_t now = table.state_at(machines[i].state);
    auto [flags, place, steps] = machines[i];
    for (; steps < 43; ++steps) {
      const auto taken = std::ranges::find_if(transitions, [&, own = flags](const Transition& one) {
        return one.from == now && (own & one.required) == one.required;
      });
      if (taken == transitions.end()) break;
      now = taken->to;
      flags = (flags & ~taken->clear_flags) | taken->set_flags;
    }
    REQUIRE((table.state_at(moved[i].state) == now && moved[i].flags == flags &&
             moved[i].steps == steps));
  }
}

}  // namespace

TEST_CASE("every device finds the levels of shallow and deep graphs", "[device]") {
  on_every_device([](Device& device) {
    if (device.graphs() == nullptr) return;
    for (const uint32_t reach : {3, 3000}) {
      const std::vector<Edge> edges = forward_edges(3000, 14'000, reach);
      for (const LevelRule rule :
           {LevelRule::nearest, LevelRule::nearest_either_way, LevelRule::longest}) {
        for (const uint32_t last_level : {no_level, 0U, 2U}) {
          CAPTURE(reach, rule, last_level);
          const Graph graph{{rule, 3000, 5, last_level}, edges};
          std::vector<uint32_t> levels(3000);
          device.graphs()->find_levels(graph, levels, no_pause);
          REQUIRE((levels == slow_levels(graph)));
        }
      }
    }
    const std::vector<Edge> edges{{0, 1}, {3, 4}, {2, 3}, {1, 2}, {3, 2}};
    const Graph cyclic{{LevelRule::longest, 5, 0, no_level}, edges};
    std::vector<uint32_t> levels(5);
    device.graphs()->find_levels(cyclic, levels, no_pause);
    CHECK(levels == std::vector<uint32_t>{0, 1, no_level, no_level, no_level});
    CHECK(find_cycle(cyclic, levels, no_pause) == std::vector<uint32_t>{2, 3});
  });
}

TEST_CASE("a parent is at the other end of the first edge from the level before") {
  const std::vector<Edge> edges = forward_edges(900, 70'001, 900);
  for (const LevelRule rule : {LevelRule::nearest, LevelRule::nearest_either_way}) {
    const Graph graph{{rule, 900, 2, no_level}, edges};
    const std::vector<uint32_t> levels = slow_levels(graph);
    std::vector<uint32_t> expected(900, no_level);
    for (auto [from, to] : edges) {
      if (rule == LevelRule::nearest_either_way && levels[to] < levels[from]) std::swap(from, to);
      if (levels[from] < levels[to] && expected[to] == no_level) expected[to] = from;
    }
    on_every_target([&] {
      std::vector<uint32_t> parents(900, no_level);
      find_parents(graph, levels, parents, no_pause);
      REQUIRE((parents == expected));
    });
  }
}

TEST_CASE("machines take the first transition that applies", "[device]") {
  on_every_device([](Device& device) {
    if (device.graphs() != nullptr) check_machines(*device.graphs());
  });
  CpuDevice device(1);
  on_every_target([&] { check_machines(*device.graphs()); });
}

TEST_CASE("a table that would lead a kernel astray is not valid") {
  const TransitionTable table({{0, 1, 1, 0, 0}});
  const Transitions whole = table.view();
  const std::array<Machine, 1> astray{{{0, static_cast<uint32_t>(whole.moves.size() - 1), 0}}};
  CHECK(is_valid(whole, {}));
  CHECK(!is_valid(whole, astray));
  CHECK(!is_valid({whole.required.first(last_stops), whole.moves.first(last_stops)}, {}));
}

TEST_CASE("names keep their numbers as the table grows") {
  NodeNumbers numbers(no_pause);
  std::vector<int64_t> names(3000);
  std::vector<uint32_t> found(names.size());
  for (int64_t round = 0; round < 9; ++round) {
    for (int64_t i = 0; i < 3000; ++i) names[i] = (round * 1000 + i) * -(int64_t{1} << 40);
    numbers.look_up(names, found.data());
    for (uint32_t i = 0; i < 3000; ++i)
      REQUIRE((found[i] == round * 1000 + i && numbers.name_of(found[i]) == names[i]));
  }
}

}  // namespace pgexact::test
