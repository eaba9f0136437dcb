// The graph_traverse and graph_order table functions.
#include "extension/functions/arguments.h"
#include "extension/functions/graphs/keyed_graph.h"
#include "extension/functions/graphs/placed_graphs.h"
#include "extension/pg/result_set.h"

namespace pgexact {
namespace {

constexpr QueryForm edges_form{
    "edges_sql", "(source, target)", 2, SIZE_MAX, 2, "SELECT source, target FROM links"};
constexpr QueryForm starts_form{"starts_sql", "(key)", 1, 1, 1, "SELECT id FROM pages"};
constexpr QueryForm order_form{
    "edges_sql", "(before, after)", 2, SIZE_MAX, 2, "SELECT needs, task FROM dependencies"};

std::vector<uint32_t> levels_of(const Graph& graph, Operation operation, Progress& progress) {
  Placement placement(operation);
  progress.set_phase(Phase::following_edges);
  std::vector<uint32_t> levels(graph.spec.nodes);
  if (levels.empty()) return levels;
  run_on_graph_device(
      placement,
      [&](const Costs& costs) {
        return cost::worker_finds_levels_faster(costs, graph.edges.size());
      },
      [&](GraphDevice& device) { device.find_levels(graph, levels, check_interrupts); });
  progress.set_phase(Phase::writing_results);
  return levels;
}

// Emits a row for each node that has a level, which is its second column. `fill` sets the others,
// for many rows at a time, so that their cache misses overlap.
template <size_t columns, class Fill>
void emit_by_level(ResultSet& result, std::span<const uint32_t> levels, Fill fill) {
  constexpr size_t batch = 256;
  const std::vector<uint32_t> nodes = nodes_by_level(levels, check_interrupts);
  std::array<Column[columns], batch> rows;
  for (size_t first = 0; first < nodes.size(); first += batch) {
    check_interrupts();
    const size_t count = std::min(batch, nodes.size() - first);
    for (size_t i = 0; i < count; ++i) {
      rows[i][1] = UInt32GetDatum(levels[nodes[first + i]]);
      fill(nodes[first + i], rows[i]);
    }
    for (size_t i = 0; i < count; ++i) result.add(rows[i]);
  }
}

[[noreturn]] void throw_cycle(std::span<const uint32_t> cycle, const KeyedGraph& keyed,
                              const KeyType& key_type) {
  constexpr size_t most_shown = 100;
  std::string shown;
  for (const uint32_t node : cycle.first(std::min(cycle.size(), most_shown)))
    shown += key_type.show(keyed.key_of(node)) + " -> ";
  if (cycle.size() > most_shown)
    shown += "(" + std::to_string(cycle.size() - most_shown) + " more) -> ";
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "the graph has a cycle, and so no order",
                 "One cycle is " + shown + key_type.show(keyed.key_of(cycle[0])) + "."};
}

}  // namespace

PGEXACT_FUNCTION(graph_traverse) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 2, {nullptr, "directed"});
  if (call.has_null()) return 0;
  const auto last_level =
      call.is_null(2) ? no_level : static_cast<uint32_t>(call.count(2, "max_depth", 0));
  const KeyType key_type(call.key_type());
  const UserQuery edges(call[0], edges_form, key_type);
  const UserQuery starts(call[1], starts_form, key_type);
  Progress progress(Operation::graph_traverse, Phase::reading_rows);
  KeyedGraph keyed(key_type, progress);
  keyed.read_starts(starts);
  keyed.read_edges(edges);
  const Graph graph =
      keyed.view(call.flag(3) ? LevelRule::nearest : LevelRule::nearest_either_way, last_level);
  const std::vector<uint32_t> levels = levels_of(graph, Operation::graph_traverse, progress);
  std::vector<uint32_t> parents(levels.size());
  find_parents(graph, levels, parents, check_interrupts);
  std::vector<uint32_t> origins(levels.size());
  emit_by_level<4>(result, levels, [&](uint32_t node, Column* row) {
    const bool is_start = node < graph.spec.starts;
    origins[node] = is_start ? node : origins[parents[node]];
    row[0] = keyed.key_of(node);
    row[2] = is_start ? Column() : keyed.key_of(parents[node]);
    row[3] = keyed.key_of(origins[node]);
  });
  return 0;
}

PGEXACT_FUNCTION(graph_order) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 1, {});
  if (call.has_null()) return 0;
  const KeyType key_type(call.key_type());
  const UserQuery edges(call[0], order_form, key_type);
  Progress progress(Operation::graph_order, Phase::reading_rows);
  KeyedGraph keyed(key_type, progress);
  keyed.read_edges(edges);
  const Graph graph = keyed.view(LevelRule::longest);
  const std::vector<uint32_t> levels = levels_of(graph, Operation::graph_order, progress);
  if (std::ranges::count(levels, no_level) > 0)
    throw_cycle(find_cycle(graph, levels, check_interrupts), keyed, key_type);
  emit_by_level<2>(result, levels,
                   [&](uint32_t node, Column* row) { row[0] = keyed.key_of(node); });
  return 0;
}

}  // namespace pgexact
