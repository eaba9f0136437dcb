#include "extension/functions/jobs/join.h"

#include <array>

#include "extension/functions/jobs/intake.h"
#include "extension/monitor/progress.h"

namespace pgexact {
namespace {

class Join {
 public:
  Join(const JoinOptions& options, const KeyType& key_type, Source& queries, Source& candidates,
       JoinCollector& collector)
      : options_(options),
        queries_(queries),
        candidates_(candidates),
        collector_(collector),
        intake_(options.output, options.metric, queries.element(), candidates.element()),
        placement_(options.operation),
        progress_(options.operation, Phase::reading_queries),
        block_keys_{KeyList(key_type), KeyList(key_type)},
        row_keys_(key_type) {
    if (options.exclude_equal_keys) tags_.emplace(key_type);
  }

  void run() {
    candidates_.allow_parallel_mode();
    intake_.for_each(queries_, [&](Datum key, const Vector& vector) {
      if (!query_store_) open_query_store();
      is_self_join() ? keep_candidate(key, vector) : add_query(key, vector);
    });
    if (!query_store_) return;
    is_self_join() ? begin_stored_blocks() : begin_block(waiting_queries(), false);
    end_block();
    emit_ended_block();
    row_store_->close();
  }

 private:
  struct EndedBlock {
    KeyList* keys;
    size_t queries_done;
  };

  size_t block_cells() const {
    const Shape shape = intake_.shape();
    // A device arranges sparse queries by dimension too.
    const size_t copies = shape.element == Element::sparse ? 3 : 1;
    const size_t per_query = copies * shape.row_bytes() + 2 * collector_.k() * sizeof(Neighbour);
    return std::clamp<size_t>(batch_memory() / per_query, 1, max_step_queries);
  }

  void store(RowStore& rows, Datum key, const Vector& vector) {
    rows.add(vector, tags_ ? std::optional(tags_->tag(key)) : std::nullopt);
  }

  void open_query_store() {
    const bool are_the_same = queries_.identity() && queries_.identity() == candidates_.identity();
    if (are_the_same) {
      open_row_store();
      queries_.allow_parallel_mode();
    }
    query_store_ =
        are_the_same ? row_store_ : std::make_shared<RowStore>(intake_.shape(), SIZE_MAX);
  }

  bool is_self_join() const { return query_store_ == row_store_; }
  Range waiting_queries() const { return {queries_begun_, query_store_->size() - queries_begun_}; }

  void add_query(Datum key, const Vector& vector) {
    if (query_store_->cells_from(queries_begun_) >= block_cells())
      begin_block(waiting_queries(), true);
    store(*query_store_, key, vector);
    block_keys_[blocks_begun_ % 2].add(key);
  }

  void begin_stored_blocks() {
    while (waiting_queries().count > 0) {
      const Range block{queries_begun_, row_store_->rows_within(queries_begun_, block_cells())};
      for (size_t row = block.first; row < block.end(); ++row)
        block_keys_[blocks_begun_ % 2].add(row_keys_[row]);
      begin_block(block, true);
    }
  }

  // The worker may compute the block while the last one's rows are emitted, and while the next is
  // read.
  void begin_block(Range queries, bool more_blocks) {
    end_block();
    block_ = queries;
    collector_.begin_block({*block_, block_keys_[blocks_begun_ % 2], row_keys_});
    queries_begun_ = block_->end();
    if (blocks_begun_++ == 0 && !more_blocks) {
      stream_candidates();
      return;
    }
    if (!row_store_) keep_candidates();
    if (!job_ && row_store_->size() > 0) open_job(false);
    progress_.set_phase(Phase::comparing);
    if (job_) job_->submit({*block_, {0, row_store_->size()}}, collector_);
    emit_ended_block();
    if (job_ && !job_->is_complete()) return;
    end_block();
    emit_ended_block();
  }

  void end_block() {
    if (!block_) return;
    progress_.set_phase(Phase::comparing);
    if (job_) job_->complete();
    collector_.end_block();
    if (!is_self_join()) query_store_->release_before(queries_begun_);
    ended_ = {&block_keys_[(blocks_begun_ - 1) % 2], queries_begun_};
    block_.reset();
  }

  void emit_ended_block() {
    if (!ended_) return;
    progress_.set_phase(Phase::writing_results);
    collector_.emit_ended_block();
    ended_->keys->clear();
    progress_.set_queries_done(ended_->queries_done);
    progress_.set_phase(Phase::reading_queries);
    ended_.reset();
  }

  void add_candidate(Datum key, const Vector& vector) {
    store(*row_store_, key, vector);
    if (gives_matches(options_.output)) row_keys_.add(key);
  }

  void open_job(bool streaming) {
    const size_t queries =
        query_store_->cells_from(block_->first) - query_store_->cells_from(block_->end());
    const size_t rows = row_store_->cells_from(0);
    const JobSpec whole{options_.output, options_.metric, intake_.shape(), queries, rows};
    job_.emplace(placement_, PlacedJob::Plan{whole, queries, rows, streaming}, *query_store_,
                 *row_store_);
    job_->on_step = [&](const Area& area) { progress_.set_rows_done(area.rows.end()); };
  }

  // One tile is filled while the worker has the one before.
  void stream_candidates() {
    progress_.set_phase(Phase::comparing);
    row_store_ = std::make_shared<RowStore>(intake_.shape(), SIZE_MAX);
    RowStore& rows = *row_store_;
    size_t submitted = 0;
    const auto submit = [&](bool more) {
      if (!job_) open_job(more);
      job_->submit({*block_, {submitted, rows.size() - submitted}}, collector_);
      rows.release_before(std::exchange(submitted, rows.size()));
    };
    intake_.for_each(candidates_, [&](Datum key, const Vector& vector) {
      if (rows.cells_from(submitted) >= rows.tile_cells()) submit(true);
      add_candidate(key, vector);
    });
    if (rows.size() > 0) submit(false);
  }

  void open_row_store() {
    progress_.set_phase(Phase::reading_rows);
    row_store_ = std::make_shared<RowStore>(intake_.shape(), batch_memory());
  }

  void keep_candidate(Datum key, const Vector& vector) {
    add_candidate(key, vector);
    progress_.set_rows_done(row_store_->size());
  }

  void keep_candidates() {
    open_row_store();
    intake_.for_each(candidates_, std::bind_front(&Join::keep_candidate, this));
    queries_.allow_parallel_mode();
  }

  JoinOptions options_;
  Source& queries_;
  Source& candidates_;
  JoinCollector& collector_;
  Intake intake_;
  Placement placement_;
  Progress progress_;
  std::array<KeyList, 2> block_keys_;  // for even and odd blocks
  KeyList row_keys_;
  std::optional<KeyTags> tags_;
  std::shared_ptr<RowStore> query_store_;
  std::shared_ptr<RowStore> row_store_;
  std::optional<PlacedJob> job_;
  std::optional<Range> block_;       // of queries, begun and not ended
  std::optional<EndedBlock> ended_;  // and not yet emitted
  size_t blocks_begun_ = 0;
  size_t queries_begun_ = 0;
};

}  // namespace

void run_join(const JoinOptions& options, const KeyType& key_type, Source& queries,
              Source& candidates, JoinCollector& collector) {
  Join(options, key_type, queries, candidates, collector).run();
}

}  // namespace pgexact
