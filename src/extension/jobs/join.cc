#include "extension/jobs/join.h"

#include <array>

#include "extension/jobs/placed_job.h"
#include "extension/jobs/tile_spool.h"
#include "extension/progress.h"
#include "extension/settings.h"
#include "extension/values.h"

namespace pgexact {
namespace {

class Join {
 public:
  Join(const JoinOptions& options, const KeyType& key_type, Source& queries, Source& candidates,
       Collector& collector)
      : options_(options),
        queries_(queries),
        candidates_(candidates),
        collector_(collector),
        shape_{std::max(queries.element(), candidates.element()), 0},
        placement_(options.operation),
        progress_(options.operation),
        block_keys_(key_type),
        row_keys_(key_type) {
    if (options.exclude_equal_keys) tags_.emplace(key_type);
  }

  void run() {
    queries_.for_each([&](Datum key, const Vector& vector) {
      const std::optional<double> largest = admit(queries_, key, vector);
      if (!largest) return;
      if (!block_) block_.emplace(shape_, block_rows());
      if (block_->values.full()) run_block(true);
      store(*block_, key, vector, *largest);
      block_keys_.add(key);
    });
    if (block_) run_block(false);
    spool_.close();
  }

 private:
  size_t block_rows() const {
    const size_t per_query = shape_.row_bytes() + collector_.k() * sizeof(Neighbour);
    const size_t memory = static_cast<size_t>(settings::batch_memory_kb) * 1024;
    return std::clamp<size_t>(memory / per_query, 1, max_job_queries);
  }

  // Checks a row, and returns its largest magnitude unless it is to be skipped.
  std::optional<double> admit(const Source& source, Datum key, const Vector& vector) try {
    if (shape_.dims == 0) shape_.dims = vector.shape.dims;
    if (vector.shape.dims != shape_.dims) throw_dims_differ(shape_.dims, vector.shape.dims);
    const double largest = check_finite(vector);
    if (options_.metric == Metric::cosine) {
      if (largest == 0 && options_.output == Output::neighbours) return {};
    } else if (largest > max_job_element) {
      throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "vector element is out of range",
                     "Batch and table functions take elements up to 1e150."};
    }
    return largest;
  } catch (SqlError& error) {
    source.blame(key, error);
    throw;
  }

  void store(TileBuffer& buffer, Datum key, const Vector& vector, double largest) {
    if (tags_) buffer.tags.push_back(tags_->tag(key));
    std::byte* row = buffer.values.extend(1);
    if (shape_.element == Element::float32) {
      std::memcpy(row, vector.data, shape_.row_bytes());
      return;
    }
    const std::span values(reinterpret_cast<double*>(row), shape_.dims);
    vector.copy_to(values.data());
    // A power of two changes no cosine, and keeps the norms' product within range.
    if (options_.metric == Metric::cosine && largest != 0 && (largest > 1e12 || largest < 1e-12)) {
      const int exponent = std::ilogb(largest);
      for (double& value : values) value = std::scalbn(value, -exponent);
    }
  }

  void run_block(bool more_blocks) {
    const TaggedRows queries = block_->view();
    collector_.begin_block({queries_done_, queries.rows.count});
    PlacedJob job(placement_, {options_.output, options_.metric, shape_, queries.rows.count, 0},
                  queries, collector_);
    progress_.set_phase(Phase::comparing);
    if (queries_done_ == 0) {
      read_candidates(job, more_blocks);
    } else {
      for (size_t i = 0; i < spool_.size(); ++i) {
        TileBuffer& tile = next_tile();
        spool_.read(i, tile);
        job.add_tile(tile.view(), i + 1 < spool_.size());
        progress_.set_rows_done(job.rows_done());
      }
    }
    progress_.set_phase(Phase::writing_results);
    collector_.end_block(block_keys_, row_keys_);
    queries_done_ += queries.rows.count;
    progress_.set_queries_done(queries_done_);
    progress_.set_rows_done(0);
    progress_.set_phase(Phase::reading_queries);
    block_->clear();
    block_keys_.clear();
  }

  void read_candidates(PlacedJob& job, bool keep) {
    TileBuffer* tile = &next_tile();
    const auto submit = [&](bool more) {
      job.add_tile(tile->view(), more);
      progress_.set_rows_done(job.rows_done());
      if (keep) spool_.add(tile->view());
    };
    candidates_.for_each([&](Datum key, const Vector& vector) {
      const std::optional<double> largest = admit(candidates_, key, vector);
      if (!largest) return;
      if (tile->values.full()) {
        submit(true);
        tile = &next_tile();
      }
      store(*tile, key, vector, *largest);
      if (options_.output == Output::neighbours) row_keys_.add(key);
    });
    if (tile->values.size() > 0) submit(false);
  }

  // Two take turns: one is filled while the other waits for the worker's answer.
  TileBuffer& next_tile() {
    std::optional<TileBuffer>& tile = tiles_[tiles_used_++ % tiles_.size()];
    if (!tile) tile.emplace(shape_, std::min(max_tile_rows, max_tile_bytes / shape_.row_bytes()));
    tile->clear();
    return *tile;
  }

  JoinOptions options_;
  Source& queries_;
  Source& candidates_;
  Collector& collector_;
  Shape shape_;
  Placement placement_;
  Progress progress_;
  KeyList block_keys_;
  KeyList row_keys_;
  std::optional<KeyTags> tags_;
  std::optional<TileBuffer> block_;
  size_t queries_done_ = 0;
  std::array<std::optional<TileBuffer>, 2> tiles_;
  size_t tiles_used_ = 0;
  TileSpool spool_;
};

}  // namespace

void run_join(const JoinOptions& options, const KeyType& key_type, Source& queries,
              Source& candidates, Collector& collector) {
  Join(options, key_type, queries, candidates, collector).run();
}

}  // namespace pgexact
