#include "extension/functions/graphs/keyed_graph.h"

namespace pgexact {

void KeyedGraph::read(const UserQuery& query, size_t columns,
                      const std::function<void(std::span<const uint32_t>)>& take) {
  constexpr size_t batch = 4096;
  std::vector<int64_t> names(batch);
  std::vector<uint32_t> nodes(batch);
  size_t count = 0;
  const auto finish_batch = [&] {
    numbers_.look_up(std::span(names).first(count), nodes.data());
    take(std::span(nodes).first(std::exchange(count, 0)));
    progress_.set_rows_done(edges_.size());
    if (std::max(numbers_.size(), edges_.size()) <= max_graph_size) return;
    throw SqlError{
        ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "a graph cannot have more than " + std::to_string(max_graph_size) + " nodes or edges"};
  };
  query.for_each([&](const QueryRow& row) {
    for (size_t i = 0; i < columns; ++i) names[count++] = tags_.tag(row.values[i]);
    if (count == batch) finish_batch();
  });
  finish_batch();
}

void KeyedGraph::read_starts(const UserQuery& query) {
  read(query, 1, [](std::span<const uint32_t> /*nodes*/) {});
  starts_ = static_cast<uint32_t>(numbers_.size());
}

void KeyedGraph::read_edges(const UserQuery& query) {
  read(query, 2, [&](std::span<const uint32_t> ends) {
    const auto* added = reinterpret_cast<const Edge*>(ends.data());
    // Memory that is never touched costs nothing, and copying to new memory does.
    if (edges_.size() + ends.size() > edges_.capacity())
      edges_.reserve(4 * edges_.size() + ends.size());
    edges_.insert(edges_.end(), added, added + ends.size() / 2);
  });
}

}  // namespace pgexact
