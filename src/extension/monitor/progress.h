// A running job's row in pgexact_progress, shown while a Progress lives. A backend has one row, so
// a call nested in another's input query reports nothing; nor does one that finds every slot taken.
#pragma once

#include "extension/offload/shared_state.h"

namespace pgexact {

enum class Phase : uint32_t {
  reading_queries,
  reading_rows,
  comparing,
  seeding,
  clustering,
  writing_results,
  following_edges
};

inline constexpr std::array phase_names{"reading queries", "reading rows", "comparing",
                                        "seeding",         "clustering",   "writing results",
                                        "following edges"};

class Progress {
 public:
  Progress(Operation operation, Phase first);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void set_phase(Phase phase) { slot_->phase = static_cast<uint32_t>(phase); }
  void set_queries_done(size_t queries) { slot_->queries_done = queries; }
  void set_rows_done(size_t rows) { slot_->rows_done.store(rows, std::memory_order_relaxed); }
  void set_round(size_t round) { slot_->round = round; }

 private:
  ProgressSlot unseen_{};
  ProgressSlot* slot_ = &unseen_;
};

}  // namespace pgexact
