#include "extension/functions/jobs/duplicates.h"

#include <cstring>
#include <string_view>

#include "extension/functions/jobs/collector.h"
#include "extension/functions/jobs/intake.h"
#include "extension/monitor/progress.h"
#include "jobs/components.h"

namespace pgexact {
namespace {

constexpr uint32_t none = UINT32_MAX;

// std::hash alone takes half as long as reading a row does, so this first folds most of the row
// into four words, in steps that do not wait for each other.
size_t hash_of(std::span<const std::byte> bytes) {
  std::array<uint64_t, 8> folded{};  // and then the bytes that are left over
  constexpr size_t step = sizeof folded / 2;
  for (; bytes.size() > step; bytes = bytes.subspan(step)) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[i * sizeof word], sizeof word);
      folded[i] = std::rotl(folded[i] ^ word, 29) * 0x9e3779b97f4a7c15;
    }
  }
  std::memcpy(&folded[4], bytes.data(), bytes.size());
  return std::hash<std::string_view>()({as<const char>(folded.data()), sizeof folded});
}

// Stores a row unless it equals a recent one, since n equal rows would make n² pairs.
class DistinctRows {
 public:
  DistinctRows(Shape shape, Metric metric, double max_distance)
      : store(shape, batch_memory()), metric_(metric), max_distance_(max_distance) {}

  // Returns the stored row that stands for this one.
  uint32_t add(const Vector& vector) {
    const std::span<const std::byte> bytes = vector.bytes();
    const size_t hash = hash_of(bytes);
    Recent& recent = recent_[hash % recent_.size()];
    if (recent.hash == hash &&
        std::ranges::equal(store.read({recent.row, 1}).rows[0].bytes(), bytes) &&
        job_distance(metric_, vector, vector) <= max_distance_) {
      return recent.row;
    }
    recent = {hash, static_cast<uint32_t>(store.size())};
    store.add(vector);
    return recent.row;
  }

  RowStore store;

 private:
  struct Recent {
    std::optional<size_t> hash;
    uint32_t row = 0;
  };

  Metric metric_;
  double max_distance_;
  std::vector<Recent> recent_{4096};
};

class Connector final : public Collector {
 public:
  Connector(size_t rows, double max_distance) : components(rows), cutoffs_(max_distance) {}

  std::span<const double> cutoffs(Range queries) override { return cutoffs_.of(queries); }
  void take(const StepResult& result, const Area& area) override {
    for (const Match& match : result.matches) {
      components.connect(area.queries.first + match.query, area.rows.first + match.row);
    }
    check_interrupts();
  }

  Components components;

 private:
  SameCutoffs cutoffs_;
};

// Compares each block of rows with all rows up to the block's end, which covers every pair.
void connect_all(RowStore& rows, Metric metric, Placement& placement, Progress& progress,
                 Connector& connector) {
  const size_t cells = rows.cells_from(0);
  const size_t most = std::min(batch_memory() / rows.shape().row_bytes(), max_step_queries);
  const size_t block =
      std::clamp<size_t>(std::min(most, std::max<size_t>(1024, cells / 16)), 1, cells);
  const JobSpec whole{Output::pairs, metric, rows.shape(), block, cells};
  PlacedJob job(placement, {whole, block, cells, false}, rows, rows);
  for (Range queries; queries.end() < rows.size();) {
    queries = {queries.end(), rows.rows_within(queries.end(), block)};
    job.submit({queries, {0, queries.end()}}, connector);
    progress.set_rows_done(queries.first);
  }
  job.complete();
}

}  // namespace

void find_duplicates(Source& source, const KeyType& key_type, const KeyOrder& order, Metric metric,
                     double max_distance, const std::function<void(Datum key, Datum group)>& emit) {
  Placement placement(Operation::duplicate_groups);
  Progress progress(Operation::duplicate_groups, Phase::reading_rows);
  KeyList keys(key_type);
  std::vector<uint32_t> stored_as;
  std::optional<DistinctRows> rows;
  source.allow_parallel_mode();
  Intake(Output::pairs, metric, source.element())
      .for_each(source, [&](Datum key, const Vector& vector) {
        check_row_count(stored_as.size());
        if (!rows) rows.emplace(vector.shape, metric, max_distance);
        keys.add(key);
        stored_as.push_back(rows->add(vector));
        progress.set_rows_done(stored_as.size());
      });
  if (!rows) return;
  progress.set_phase(Phase::comparing);
  Connector connector(rows->store.size(), max_distance);
  connect_all(rows->store, metric, placement, progress, connector);
  rows->store.close();

  progress.set_phase(Phase::writing_results);
  std::vector<uint32_t> smallest(rows->store.size(), none);  // by root
  std::vector<bool> several(smallest.size());
  for (uint32_t row = 0; row < stored_as.size(); ++row) {
    check_interrupts();
    const uint32_t root = connector.components.root(stored_as[row]);
    several[root] = smallest[root] != none;
    if (smallest[root] == none || order(keys[row], keys[smallest[root]])) smallest[root] = row;
  }
  for (uint32_t row = 0; row < stored_as.size(); ++row) {
    check_interrupts();
    const uint32_t root = connector.components.root(stored_as[row]);
    if (several[root]) emit(keys[row], keys[smallest[root]]);
  }
}

}  // namespace pgexact
