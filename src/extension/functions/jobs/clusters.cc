#include "extension/functions/jobs/clusters.h"

#include <cfloat>

#include "extension/functions/jobs/intake.h"
#include "extension/functions/jobs/placed_job.h"
#include "extension/monitor/progress.h"
#include "util/grouping.h"

namespace pgexact {
namespace {

// The rows are the job's queries, and stay on the device if they fit. Each sweep's centres are
// added after the last sweep's.
class StoredCorpus final : public Corpus, Collector {
 public:
  StoredCorpus(RowStore& rows, const KmeansOptions& options, Placement& placement,
               Progress& progress)
      : rows_(rows),
        centres_(rows.shape(), SIZE_MAX),
        progress_(progress),
        job_(placement, plan_for(rows, options), rows, centres_) {}

  size_t size() const override { return rows_.size(); }
  Shape shape() const override { return rows_.shape(); }
  Vector row(size_t index) override { return rows_.read({index, 1}).rows[0]; }
  size_t part_rows() const override { return std::min(job_.query_capacity(), max_summed_queries); }
  void add_up(const GroupSums& request) override { job_.add_up(request); }

  void set_centres(const Rows& centres, size_t round) override {
    current_ = {centres_.size(), centres.count};
    centres_.release_before(current_.first);
    for (size_t i = 0; i < centres.count; ++i) {
      centres_.add(centres[i]);
    }
    progress_.set_phase(round == 0 ? Phase::seeding : Phase::clustering);
    progress_.set_round(round);
  }

  void find_nearest(Range rows, std::span<const double> cutoffs, const Take& take) override {
    progress_.set_rows_done(rows.first);
    cutoffs_ = cutoffs;
    take_ = &take;
    job_.submit({rows, current_}, *this);
    job_.complete();
  }

 private:
  // Rows that must be loaded for every sweep go in ranges that stay in the CPU's cache.
  static PlacedJob::Plan plan_for(const RowStore& rows, const KmeansOptions& options) {
    constexpr size_t cached_bytes = size_t{640} << 10;
    const bool fits = rows.size() * rows.shape().row_bytes() <= batch_memory();
    return {{Output::neighbours, options.metric, rows.shape(), rows.size(), options.k},
            fits ? rows.size() : std::max<size_t>(64, cached_bytes / rows.shape().row_bytes()),
            options.k * (options.rounds + 1),
            false};
  }

  size_t k() const override { return 1; }
  size_t first_row() const override { return current_.first; }
  std::span<const double> cutoffs(Range rows) override {
    return cutoffs_.subspan(rows.first, rows.count);
  }
  void take(const StepResult& result, const Area& area) override {
    for (const Match& match : result.matches) {
      (*take_)(area.queries.first + match.query, area.rows.first - current_.first + match.row,
               match.distance);
    }
  }

  RowStore& rows_;
  RowStore centres_;
  Progress& progress_;
  PlacedJob job_;
  Range current_;
  std::span<const double> cutoffs_;
  const Take* take_ = nullptr;
};

void emit_all(const Clustering& found, const KeyList& keys, Metric metric,
              const std::function<void(const Cluster&)>& emit) {
  const Rows centres = found.centres.rows();
  const Grouping clusters(found.clusters, {0, centres.count});
  std::vector<Datum> members;
  for (size_t i = 0; i < centres.count; ++i) {
    check_interrupts();
    double inertia = 0;
    members.clear();
    for (const uint32_t row : clusters.members_of(i)) {
      members.push_back(keys[row]);
      inertia += inertia_of(metric, found.distances[row]);
    }
    emit({centres[i], inertia, members});
  }
}

}  // namespace

void find_clusters(Source& source, const KeyType& key_type, const KmeansOptions& options,
                   const std::function<void(const Cluster&)>& emit) {
  Placement placement(Operation::kmeans);
  Progress progress(Operation::kmeans, Phase::reading_rows);
  KeyList keys(key_type);
  std::optional<RowStore> rows;
  std::vector<double> unit;
  const auto add = [&](Datum key, Vector vector) {
    if (!rows) rows.emplace(vector.shape, batch_memory());
    check_row_count(rows->size());
    if (options.metric == Metric::cosine) {
      unit.resize(vector.shape.dims);
      normalize(vector, unit.data());
      vector = {unit.data(), {Element::float64, unit.size()}};
    }
    vector.store_as(rows->shape().element, rows->add());
    keys.add(key);
    progress.set_rows_done(rows->size());
  };
  source.allow_parallel_mode();
  // A centroid is returned as real[].
  Intake(Output::neighbours, options.metric, source.element()).for_each(source, add, FLT_MAX);
  if (!rows) return;
  if (rows->size() < options.k) {
    throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "k cannot be more than the number of rows",
                   "k is " + std::to_string(options.k) + ", and rows_sql returned " +
                       std::to_string(rows->size()) + " usable."};
  }
  StoredCorpus corpus(*rows, options, placement, progress);
  const Clustering found = kmeans(corpus, options, check_interrupts);
  rows->close();
  progress.set_phase(Phase::writing_results);
  emit_all(found, keys, options.metric, emit);
}

}  // namespace pgexact
