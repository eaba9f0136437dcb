// Decides when a job screens on its leading dimensions alone, and codes its vectors again for that.
//
// A job does not know how long it will last. So it projects once the work that it has done or is
// sure of would have repaid that, and stops for good if the survivors use up what it has saved.
#include "codec/int8/projection_fit.h"
#include "jobs/job.h"

namespace pgexact {
namespace {

// A fit is tried when it would add a tenth to the work, and again when the work is 8 times as much.
constexpr double work_per_fit = 10;
constexpr double retry_growth = 8;

// Runs of rows from all over a range.
RowBuffer sample_of(VectorBlock& block, Shape shape, Range range, size_t count) {
  constexpr size_t runs = 256;
  RowBuffer sample(shape, count);
  // The first runs have one row each, since the first queries are the trial's.
  for (const size_t share : {std::min(count, projection_trial_queries),
                             count - std::min(count, projection_trial_queries)}) {
    const size_t run = divide_up(share, runs);
    for (size_t done = 0; done < share; done += run) {
      const size_t rows = std::min(run, share - done);
      block.read({range.first + done * range.count / share, rows}, sample.extend(rows));
    }
  }
  return sample;
}

}  // namespace

void Job::consider_projection(const Step& step) {
  const size_t dims = spec_.shape.dims;
  compared_ += static_cast<double>(step.queries.count * step.rows.count);
  if (!coding_ || coding_->projection || dims < least_projected_dims ||
      dims > most_projected_dims) {
    return;
  }
  const double pairs = std::max(compared_, static_cast<double>(queries_.count * rows_.count) / 2);
  const double dimension_cost = costs_.rotation * filled_ / pairs;
  const double fit_cost = costs_.fit * projection_fit_work(dims) / static_cast<double>(dims);
  if (pairs < std::max(next_fit_, work_per_fit * fit_cost) ||
      dimension_cost * static_cast<double>(dims) > 1) {
    return;
  }
  next_fit_ = retry_growth * pairs;

  const size_t row_count = std::min(rows_.count, projection_sample_rows * 3 / 4);
  const RowBuffer rows = sample_of(*rows_.block, spec_.shape, {0, rows_.count}, row_count);
  const RowBuffer queries =
      sample_of(*queries_.block, spec_.shape, step.queries,
                std::min(step.queries.count, projection_sample_rows - row_count));
  std::vector<double> cutoffs(std::min(queries.size(), projection_trial_queries));
  for (size_t i = 0; i < cutoffs.size(); ++i) {
    cutoffs[i] = step.cutoffs[i * step.queries.count / cutoffs.size()];
  }
  // A query's k nearest of n rows change about k log n times.
  const auto seen = static_cast<double>(std::max(rows_.count, 4 * step.rows_before));
  const double matching =
      spec_.output == Output::pairs ? 1 : static_cast<double>(step.k) * std::log2(seen) / seen;
  coding_->projection = fit_projection(coding_->centre,
                                       {queries.rows(), cutoffs, rows.rows(),
                                        std::min(matching, 1.0), costs_.verify, dimension_cost},
                                       {device_.threads(), pause_});
  if (!coding_->projection) return;
  saved_ = pairs / 4;  // since most of a query's matches come early
  code_again();
}

bool Job::projection_still_pays(size_t pairs, size_t needless) {
  if (!coding_ || !coding_->projection) return true;
  const double saving = 1 - screening_cost(coding_->dims(), spec_.shape.dims);
  return (saved_ +=
          saving * static_cast<double>(pairs) - costs_.verify * static_cast<double>(needless)) >= 0;
}

void Job::drop_projection() {
  coding_->projection.reset();
  next_fit_ = INFINITY;
  code_again();
}

void Job::code_again() {
  const size_t step = rows_coded_at_once();
  for (const Side side : {Side::queries, Side::candidates}) {
    for (size_t first = 0; first < size(side); first += step) {
      pause_();
      std::vector<CodeStats> stats(std::min(step, size(side) - first));
      set_of(side).block->encode({first, stats.size()}, *coding_, stats);
      take_stats(side, first, stats);
    }
  }
}

}  // namespace pgexact
