#include "jobs/job.h"

#include <algorithm>

#include "codec/int8/bounds.h"
#include "simd/dense.h"
#include "util/grouping.h"

namespace pgexact {

bool Step::result_fits(Output output) const {
  if (queries.count > max_step_queries) return false;
  if (output == Output::pairs) return true;
  if (output == Output::neighbours) {
    return queries.count * std::min(k, rows.count) <= max_step_matches;
  }
  return queries.count * rows.count * sizeof(float) <= max_step_bytes;
}

double JobSpec::pair_work() const {
  if (is_dense(shape.element)) return static_cast<double>(shape.dims);
  if (shape.element == Element::sparse) return 0.5;
  return metric == Metric::subset ? 0.25 : static_cast<double>(shape.row_bytes()) / 4;
}

bool JobSpec::is_valid() const {
  if (output > Output::similarities || shape.dims == 0 || std::min(queries, rows) == 0 ||
      std::max(queries, rows) > max_job_rows) {
    return false;
  }
  switch (shape.element) {
    case Element::float32:
    case Element::float64:
      return metric <= Metric::l1 && shape.dims <= max_dims;
    case Element::bit:
      return is_of_bits(metric) && metric <= Metric::subset && gives_matches(output) &&
             shape.dims <= 2 * max_bits;
    case Element::sparse:
      return metric <= Metric::l1 && gives_matches(output) && shape.dims <= max_sparse_dims;
  }
  return false;
}

Job::Job(JoinDevice& device, const JobSpec& spec, Pause pause, const ProjectionCosts& costs)
    : device_(device), spec_(spec), pause_(std::move(pause)), costs_(costs) {
  if (!spec.is_valid()) throw std::length_error("job out of range");
  for (const Side side : {Side::queries, Side::candidates}) {
    set_of(side).block =
        device.make_block({side, spec.metric, spec.shape, spec.capacity(side), spec.coded()});
  }
}

void Job::fill(const Fill& fill) {
  if (fill.copied.count > 0) return copy_queries(fill.copied);
  pause_();
  const Rows& rows = fill.added.rows;
  Set& set = set_of(fill.side);
  if (fill.first > set.count || rows.count > spec_.capacity(fill.side) - fill.first)
    throw std::length_error("too many rows");
  for (size_t i = 0; i < rows.count && rows.shape.element == Element::sparse; ++i)
    checked_sparse_at(rows[i].data);
  set.count = fill.first;
  set.tags.resize(fill.added.tags.empty() ? 0 : fill.first);
  set.tags.insert(set.tags.end(), fill.added.tags.begin(), fill.added.tags.end());
  if (spec_.coded() && !coding_) coding_ = Coding{centre_for(spec_.metric, rows)};
  std::vector<CodeStats> stats(coding_ ? rows.count : 0);
  set.block->write(fill.first, rows, coding_ ? &*coding_ : nullptr, stats);
  filled_ += static_cast<double>(rows.count);
  filled_cells_ += static_cast<double>(rows.all_cells());
  if (coding_) {
    take_stats(fill.side, fill.first, stats);
  } else if (!gives_matches(spec_.output) && spec_.metric == Metric::cosine) {
    set.squared_norms.resize(fill.first);
    for (size_t i = 0; i < rows.count; ++i) {
      set.squared_norms.push_back(raw_sums(Sum::product, rows[i], rows[i]).main);
    }
  }
  set.count += rows.count;
}

void Job::copy_queries(Range rows) {
  if (!coding_ || rows.end() > rows_.count || rows.count > spec_.capacity(Side::queries))
    throw std::length_error("too many rows");
  queries_.count = 0;
  queries_.tags.clear();
  for (size_t i = rows.first; i < std::min(rows.end(), rows_.tags.size()); ++i)
    queries_.tags.push_back(rows_.tags[i]);
  while (queries_.count < rows.count) {
    pause_();
    const Range part = Range{rows.first + queries_.count, rows_coded_at_once()}.within(rows);
    std::vector<CodeStats> stats(part.count);
    queries_.block->copy(queries_.count, {*rows_.block, spec_.shape, part}, *coding_, stats);
    take_stats(Side::queries, queries_.count, stats);
    queries_.count += part.count;
  }
  filled_ += static_cast<double>(rows.count);
}

size_t Job::rows_coded_at_once() const {
  // Float32 products are several times as fast as those that full_work counts.
  return std::clamp<size_t>(device_.limits().full_work * 4 / (spec_.shape.dims * coding_->dims()),
                            64, 4 * max_tile_bytes / spec_.shape.row_bytes());
}

void Job::take_stats(Side side, size_t first, std::span<const CodeStats> stats) {
  if (side == Side::queries) {
    query_stats_.resize(first);
    query_stats_.insert(query_stats_.end(), stats.begin(), stats.end());
    return;
  }
  std::vector<RowCoefficients> coefficients(stats.size());
  for (size_t i = 0; i < stats.size(); ++i)
    coefficients[i] = row_coefficients(spec_.metric, stats[i]);
  rows_.block->set_coefficients(first, coefficients);
}

size_t Job::pairs_per_call() const {
  // Below this many dimensions, a pair's cost is its bookkeeping.
  constexpr size_t least_pair_work = 64;
  const SliceLimits limits = device_.limits();
  // A sparse pair may take a step for each non-zero of either side.
  const double work = spec_.shape.element == Element::sparse
                          ? 16 * filled_cells_ / std::max(filled_, 1.0)
                          : spec_.pair_work();
  return (spec_.coded() ? limits.coded_work : limits.full_work) /
         std::max(static_cast<size_t>(work), least_pair_work);
}

size_t Job::most_pairs() const { return 256 * pairs_per_call(); }

StepResult Job::run(const Step& step) {
  if (gives_matches(spec_.output)) return find_matches(step);
  values_.resize(step.queries.count * step.rows.count);
  const size_t slice = device_.limits().queries;
  for (size_t done = 0; done < step.queries.count; done += slice) {
    compute_values({step.queries.first + done, std::min(slice, step.queries.count - done)},
                   step.rows, &values_[done * step.rows.count]);
  }
  return {false, {}, values_};
}

void Job::compute_values(Range queries, Range all_rows, float* out) {
  const size_t step =
      std::max<size_t>(1, std::min(pairs_per_call(), device_.limits().matches) / queries.count);
  for (size_t done = 0; done < all_rows.count; done += step) {
    pause_();
    const Range rows{all_rows.first + done, std::min(step, all_rows.count - done)};
    slice_sums_.resize(queries.count * rows.count);
    device_.dense_sums({spec_.metric, *queries_.block, queries, *rows_.block, rows}, slice_sums_);
    for (size_t i = 0; i < queries.count; ++i)
      finish_values({&slice_sums_[i * rows.count], rows.count}, queries.first + i, rows.first,
                    out + i * all_rows.count + done);
  }
}

void Job::finish_values(std::span<double> sums, size_t query, size_t first_row, float* out) const {
  // Each case has a loop of its own, which the compiler can vectorise.
  const auto store = [&](auto change) {
    std::ranges::transform(sums, out, [&](double sum) { return static_cast<float>(change(sum)); });
  };
  if (spec_.metric == Metric::cosine) {
    // The norms were summed in another order than the product; a row and itself must still give 1.
    simd::take_cosines(sums, queries_.squared_norms[query], &rows_.squared_norms[first_row],
                       static_cast<double>(spec_.shape.dims) * 0x1p-52);
  }
  if (spec_.output == Output::similarities || spec_.metric == Metric::l1) {
    store(std::identity());
  } else if (spec_.metric == Metric::l2) {
    simd::take_square_roots(sums);
    store(std::identity());
  } else {
    store([from = spec_.metric == Metric::cosine ? 1.0 : 0.0](double sum) { return from - sum; });
  }
}

void Job::add_up(const GroupSums& request) {
  pause_();
  const Grouping sorted(request.labels, request.groups, request.first_query);
  if (sorted.members.empty()) return;
  device_.add_rows(*queries_.block, {sorted.members, sorted.ends}, request.sums);
}

}  // namespace pgexact
