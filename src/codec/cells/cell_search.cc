#include "codec/cells/cell_search.h"

#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

// Rotating a query takes as long as reading this many rows in full.
constexpr size_t least_screened_rows = 512;
// Fewer rows say too little about the share that survives.
constexpr size_t least_judged_rows = 8192;

// The largest share of all the slots that a search may be heading to read in full, when it has done
// this share of its plan. Limits are loose at first, and at the end it is too late to start again.
double most_read_share(double done) {
  if (done > 0.5 || done < 1.0 / 64) return INFINITY;
  return done < 1.0 / 8 ? 0.95 : 0.75;
}

}  // namespace

void CellSearch::make_queries(const OrderedRows& index, std::span<const Range> ranges) {
  std::vector<size_t> coded_rows(ranges.size());
  for (const Piece& step : plan_.steps)
    coded_rows[step.range] += step.is_in_run() ? step.rows() : 0;
  for (size_t range = 0; range < ranges.size(); ++range) {
    const Int8Query query(request_, range, index.rows.size.code);
    queries_.push_back({query.coefficients, simd::SplitQuery(query.codes), {}});
    if (coded_rows[range] >= least_screened_rows)
      queries_.back().staged = index.coder.encode_query(query.codes);
  }
}

std::optional<StageCutoff> CellSearch::cutoff(size_t range) const {
  const PreparedQuery& own = queries_[range];
  const Candidate known = limit();
  if (!own.staged || known == no_candidate) return {};
  return stage_cutoff(own.coefficients, *own.staged, known);
}

void CellSearch::seed(std::vector<Candidate>& sample) {
  if (sample.size() > request_.least()) {
    const auto first_left_out = sample.begin() + static_cast<ptrdiff_t>(request_.least());
    std::ranges::nth_element(sample, first_left_out);
    limit_ = *first_left_out;
    if (const size_t rows = request_.recall.rows; rows > 0 && rows <= request_.least()) {
      const auto last = sample.begin() + static_cast<ptrdiff_t>(rows - 1);
      std::nth_element(sample.begin(), last, first_left_out);
      seeded_target_ = *last;
    }
  }
  sample.clear();
}

void CellSearch::approximate(RequestPlan plan,
                             const std::function<StagedQuery(StagedQuery)>& narrowed) {
  plan_ = std::move(plan);
  for (PreparedQuery& query : queries_) {
    if (query.staged) query.staged = narrowed(std::move(*query.staged));
  }
}

void CellSearch::add(std::vector<Candidate>& found) {
  if (found.empty()) return;
  const std::lock_guard lock(mutex_);
  add_under_lock(found);
}

void CellSearch::try_to_add(std::vector<Candidate>& found) {
  if (found.empty()) return;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) add_under_lock(found);
}

void CellSearch::add_under_lock(std::vector<Candidate>& found) {
  Candidate tightest = limit();
  for (const Candidate candidate : found) {
    if (candidate >= tightest) continue;
    heap_.push_back(candidate);
    std::ranges::push_heap(heap_);
    if (heap_.size() <= request_.least()) continue;
    std::ranges::pop_heap(heap_);
    tightest = heap_.back();
    heap_.pop_back();
  }
  limit_.store(tightest, std::memory_order_relaxed);
  found.clear();
}

void CellSearch::count(const ShortCodeCounts& counts, uint64_t passed, uint64_t kept) {
  survived_ += counts.survived;
  kept_ += kept;
  const uint64_t bypassed = bypassed_ += counts.bypassed;
  const auto seen = static_cast<double>(bypassed + (screened_ += counts.screened));
  const auto read = static_cast<double>(bypassed + (passed_ += passed));
  const double done = seen / static_cast<double>(plan_.rows);
  if (seen >= least_judged_rows &&
      read / done > most_read_share(done) * static_cast<double>(request_.slots())) {
    is_abandoned_ = true;
  }
}

Batch CellSearch::take() {
  return {std::move(heap_), limit(), {screened_, survived_, bypassed_}, plan_.counted_rows + kept_};
}

}  // namespace pgexact
