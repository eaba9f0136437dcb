#include "core/job.h"

#include <algorithm>

#include "core/bounds.h"

namespace pgexact {
namespace {

// Below this many dimensions, a pair's cost is its bookkeeping.
constexpr size_t least_pair_work = 64;

size_t rows_per_slice(size_t work, size_t queries, size_t dims) {
  return std::max<size_t>(1, work / (queries * std::max(dims, least_pair_work)));
}

}  // namespace

Job::Job(Device& device, const JobSpec& spec, Pause pause)
    : device_(device), spec_(spec), pause_(std::move(pause)) {
  queries_.block = device.make_block(Side::queries, spec.shape, spec.queries, spec.coded());
  tile_.block = device.make_block(Side::candidates, spec.shape, spec.tile_rows, spec.coded());
}

void Job::add_queries(const TaggedRows& queries) {
  if (spec_.coded() && !frame_) frame_ = frame_for(spec_.metric, queries.rows);
  append(queries_, queries);
}

void Job::append(Set& set, const TaggedRows& added) {
  set.tags.insert(set.tags.end(), added.tags.begin(), added.tags.end());
  const size_t step = std::max<size_t>(1, max_tile_bytes / spec_.shape.row_bytes());
  for (size_t done = 0; done < added.rows.count; done += step) {
    pause_();
    const Rows rows = added.rows.slice({done, std::min(step, added.rows.count - done)});
    set.block->write(set.count, rows);
    if (spec_.coded()) {
      set.stats.resize(set.count + rows.count);
      set.block->encode(set.count, *frame_, std::span(set.stats).subspan(set.count));
    } else if (spec_.output != Output::neighbours && spec_.metric == Metric::cosine) {
      for (size_t i = 0; i < rows.count; ++i) {
        set.squared_norms.push_back(raw_sums(Sum::product, rows[i], rows[i]).main);
      }
    }
    set.count += rows.count;
  }
}

void Job::set_tile(const TaggedRows& tile) {
  tile_.count = 0;
  tile_.tags.clear();
  tile_.squared_norms.clear();
  append(tile_, tile);
  if (!spec_.coded()) return;
  std::vector<RowTerms> terms(tile_.count);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = row_terms(spec_.metric, tile_.stats[i]);
  tile_.block->set_terms(0, terms);
}

StepResult Job::run(const Step& step) {
  if (step.tile.rows.count > 0) set_tile(step.tile);
  const bool neighbours = spec_.output == Output::neighbours;
  const size_t query_bytes =
      neighbours ? std::min(step.k, tile_.count) * sizeof(Match) : tile_.count * sizeof(float);
  const size_t end = std::min(queries_.count, step.first_query + max_step_bytes / query_bytes);

  matches_.clear();
  if (!neighbours) values_.resize((end - step.first_query) * tile_.count);
  const size_t slice = device_.limits().queries;
  for (size_t first = step.first_query; first < end; first += slice) {
    const Range queries{first, std::min(slice, end - first)};
    if (neighbours) {
      find_neighbours(step, queries);
    } else {
      compute_values(queries, &values_[(first - step.first_query) * tile_.count]);
    }
  }
  return {end, matches_, values_};
}

// Rows are taken in ranges that double what has been seen. Each range then adds about k matches a
// query and tightens the cutoffs for the next, so a query verifies O(k log n) of n rows.
void Job::find_neighbours(const Step& step, Range queries) {
  const SliceLimits limits = device_.limits();
  const size_t work = spec_.coded() ? limits.coded_work : limits.full_work;
  size_t most_rows = rows_per_slice(work, queries.count, spec_.shape.dims);
  const bool tagged = !queries_.tags.empty() && !tile_.tags.empty();
  TopK best(step.cutoffs.subspan(queries.first, queries.count), step.k);
  for (size_t done = 0; done < tile_.count;) {
    pause_();
    const size_t doubling = std::max(step.rows_before + done, round_up(step.k, 32));
    size_t count = std::min({doubling, most_rows, tile_.count - done});
    if (count > 32 && done + count < tile_.count) count -= count % 32;
    if (!match(queries, {done, count}, best.cutoffs())) {
      most_rows = std::max<size_t>(1, count / 4);
      continue;
    }
    for (const Match& found : slice_matches_) {
      if (tagged && queries_.tags[found.query] == tile_.tags[found.row]) continue;
      best.offer(found.query - queries.first, {found.distance, found.row});
    }
    done += count;
  }
  for (size_t i = 0; i < queries.count; ++i) {
    for (const Neighbour& neighbour : best.heap(i)) {
      matches_.push_back({static_cast<uint32_t>(queries.first + i),
                          static_cast<uint32_t>(neighbour.row), neighbour.distance});
    }
  }
}

bool Job::match(Range queries, Range rows, std::span<const double> cutoffs) {
  terms_.clear();
  if (spec_.coded()) {
    const double allowance = rounding_allowance(spec_.metric, Precision::float64, spec_.shape.dims);
    for (size_t i = 0; i < queries.count; ++i) {
      terms_.push_back(
          cutoff_terms(spec_.metric, queries_.stats[queries.first + i], cutoffs[i], allowance));
    }
  }
  return device_.match({spec_.metric, *queries_.block, queries, *tile_.block, rows}, terms_,
                       cutoffs, slice_matches_);
}

void Job::compute_values(Range queries, float* out) {
  const SliceLimits limits = device_.limits();
  const size_t step = std::min(rows_per_slice(limits.full_work, queries.count, spec_.shape.dims),
                               limits.matches / queries.count);
  for (size_t done = 0; done < tile_.count; done += step) {
    pause_();
    const Range rows{done, std::min(step, tile_.count - done)};
    slice_sums_.resize(queries.count * rows.count);
    device_.dense_sums({spec_.metric, *queries_.block, queries, *tile_.block, rows}, slice_sums_);
    for (size_t i = 0; i < queries.count; ++i) {
      for (size_t j = 0; j < rows.count; ++j) {
        out[i * tile_.count + done + j] =
            value_from(slice_sums_[i * rows.count + j], queries.first + i, done + j);
      }
    }
  }
}

inline float Job::value_from(double sum, size_t query, size_t row) const {
  const bool similarity = spec_.output == Output::similarities;
  if (spec_.metric != Metric::cosine) {
    return static_cast<float>(similarity ? sum : distance_from(spec_.metric, {sum, 0, 0}));
  }
  double cosine = cosine_from({sum, queries_.squared_norms[query], tile_.squared_norms[row]});
  // The norms were summed in another order than the product; a row and itself must still give 1.
  if (1 - cosine <= static_cast<double>(spec_.shape.dims) * 0x1p-52) cosine = 1;
  return static_cast<float>(similarity ? cosine : 1 - cosine);
}

}  // namespace pgexact
