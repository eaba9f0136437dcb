// The steps of a job that find neighbours or pairs.
#include <algorithm>
#include <mutex>

#include "codec/int8/bounds.h"
#include "jobs/job.h"
#include "jobs/top_k.h"

namespace pgexact {
namespace {

constexpr size_t row_multiple = 32;
constexpr size_t most_call_rows = size_t{1} << 22;
constexpr size_t least_stream_queries = 6 * query_multiple;

}  // namespace

// Some of a step's queries, against all its rows, a range at a time.
class Job::Slice {
 public:
  Slice(Job& job, const Step& step, Range queries)
      : job_(job),
        step_(step),
        queries_(queries),
        call_rows_(std::clamp<size_t>(job.pairs_per_call() / queries.count, 1, most_call_rows)),
        most_rows_(call_rows_),
        nearest_{job.spec_.output == Output::pairs ? SIZE_MAX : step.k, job.query_stats_,
                 job.queries_.tags, job.rows_.tags},
        stride_(first_stride()),
        coefficients_(job.spec_.coded() ? queries.count : 0),
        known_cutoffs_(coefficients_.size(), NAN) {}

  // Each range is about as long as all that came before. It then adds about k matches a query and
  // tightens the cutoffs for the next, so a query verifies O(k log n) of n rows. Cutoffs that prove
  // tight from the start allow longer ranges, and `first_rows` passes that on to the next slice.
  // A device that verifies about k of any number of matches gets ranges `stride_` times as long.
  std::vector<Match> neighbours(std::atomic<size_t>& first_rows) {
    const std::span<const double> given = given_cutoffs();
    TopK best({given.begin(), given.end()}, step_.k);
    size_t wanted = std::isinf(given[0]) ? 0 : first_rows.load();
    while (done_ < step_.rows.count) {
      const bool first = done_ == 0;
      const size_t rows = advance(
          std::max({wanted, step_.rows_before + done_, round_up(step_.k, 8)}), best.cutoffs());
      for (const Match& match : found_) {
        best.offer(match.query - queries_.first, {match.distance, match.row});
      }
      wanted =
          rows * queries_.count / (found_.size() + passed_over_ + 1) * std::min(step_.k + 1, rows);
      if (first) first_rows = wanted;
    }
    std::vector<Match> kept;
    kept.reserve(queries_.count * std::min(step_.k, step_.rows.count));
    for (size_t i = 0; i < queries_.count; ++i) {
      for (const Neighbour& neighbour : best.heap(i)) {
        kept.push_back({static_cast<uint32_t>(queries_.first + i),
                        static_cast<uint32_t>(neighbour.row), neighbour.distance});
      }
    }
    return kept;
  }

  // Stops early once `total`, which all the step's slices share, is past what a result holds.
  std::vector<Match> pairs(std::atomic<size_t>& total) {
    std::vector<Match> kept;
    while (done_ < step_.rows.count && total <= max_step_matches) {
      advance(most_rows_, given_cutoffs());
      kept.insert(kept.end(), found_.begin(), found_.end());
      total += found_.size();
    }
    return kept;
  }

 private:
  // Listing a pair costs the host as much as verifying some tens of dimensions. The list keeps room
  // for three pairs that pass in vain beside each match.
  size_t first_stride() const {
    if (!job_.spec_.coded() || job_.spec_.output == Output::pairs) return 1;
    const SliceLimits limits = job_.device_.limits();
    const size_t fitting =
        limits.matches / (4 * queries_.count) / (std::min(step_.k, step_.rows.count) + 8);
    return std::clamp<size_t>(std::min(fitting, job_.spec_.shape.dims / 64), 1, limits.stride);
  }

  std::span<const double> given_cutoffs() const {
    return step_.cutoffs.subspan(queries_.first - step_.queries.first, queries_.count);
  }

  // Sets found_ from about `wanted` more rows for each stride, and returns how many rows that was.
  size_t advance(size_t wanted, std::span<const double> cutoffs) {
    update_coefficients(cutoffs);
    const size_t left = step_.rows.count - done_;
    while (true) {
      job_.pause_();
      const size_t longest = std::min(wanted, left) * stride_;
      // A short last range would cost a call of its own.
      size_t count = std::min(longest >= left / 2 ? left : longest, most_rows_);
      if (count > row_multiple && count < left) count -= (done_ + count) % row_multiple;
      const Pairs pairs{job_.spec_.metric,
                        *job_.queries_.block,
                        queries_,
                        *job_.rows_.block,
                        {step_.rows.first + done_, count}};
      if (const auto effort = job_.device_.match(pairs, coefficients_, cutoffs, nearest_, found_)) {
        if (!job_.projection_still_pays(queries_.count * count, effort->verified - found_.size())) {
          throw ProjectionFailed();
        }
        std::erase_if(found_, [&](const Match& match) {
          return nearest_.have_equal_tags(match.query, match.row);
        });
        passed_over_ = effort->passed_over;
        // Cutoffs tighten, so ranges double again once that would leave the list half empty.
        const size_t listed = effort->verified + passed_over_;
        if (4 * most_rows_ * listed < count * job_.device_.limits().matches)
          most_rows_ = std::min(call_rows_, 2 * most_rows_);
        done_ += count;
        return count;
      }
      if (std::exchange(stride_, 1) == 1) most_rows_ = std::max<size_t>(1, count / 4);
    }
  }

  void update_coefficients(std::span<const double> cutoffs) {
    const JobSpec& spec = job_.spec_;
    const double allowance = rounding_allowance(spec.metric, Precision::float64, spec.shape.dims);
    for (size_t i = 0; i < coefficients_.size(); ++i) {
      if (std::exchange(known_cutoffs_[i], cutoffs[i]) == cutoffs[i]) continue;
      coefficients_[i] = cutoff_coefficients(spec.metric, job_.query_stats_[queries_.first + i],
                                             cutoffs[i], allowance);
    }
  }

  Job& job_;
  const Step& step_;
  Range queries_;
  size_t call_rows_;
  size_t most_rows_;  // fewer than that while the device's list of pairs overflows
  Nearest nearest_;
  size_t stride_;
  size_t done_ = 0;
  size_t passed_over_ = 0;  // by the last call
  std::vector<QueryCoefficients> coefficients_;
  std::vector<double> known_cutoffs_;
  std::vector<Match> found_;
};

StepResult Job::find_matches(const Step& step) {
  consider_projection(step);
  try {
    return run_slices(step);
  } catch (const ProjectionFailed&) {
    drop_projection();
    return run_slices(step);
  }
}

StepResult Job::run_slices(const Step& step) {
  const SliceLimits limits = device_.limits();
  const size_t share = round_up(divide_up(step.queries.count, limits.streams), query_multiple);
  const size_t width = std::min(limits.queries, std::max(share, least_stream_queries));
  const size_t slices = divide_up(step.queries.count, width);
  matches_.clear();
  std::atomic<size_t> total = 0;
  std::mutex appending;
  const auto run_slice = [&](size_t i) {
    const size_t done = i * width;
    Slice slice(*this, step,
                {step.queries.first + done, std::min(width, step.queries.count - done)});
    std::vector<Match> found =
        spec_.output == Output::pairs ? slice.pairs(total) : slice.neighbours(first_rows_);
    for (Match& match : found) {
      match.query -= static_cast<uint32_t>(step.queries.first);
      match.row -= static_cast<uint32_t>(step.rows.first);
    }
    const std::lock_guard lock(appending);
    matches_.insert(matches_.end(), found.begin(), found.end());
  };
  if (slices > 1 && limits.streams > 1) {
    if (!streams_) streams_.emplace(limits.streams);
    streams_->run(slices, run_slice);
  } else {
    for (size_t i = 0; i < slices; ++i) run_slice(i);
  }
  if (total > max_step_matches) return {true};
  return {false, matches_};
}

}  // namespace pgexact
