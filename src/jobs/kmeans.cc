#include "jobs/kmeans.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "jobs/top_k.h"

namespace pgexact {
namespace {

// Seeding compares a proposal with at most this many centres that no sweep has seen.
constexpr size_t most_unswept = 1024;

class Kmeans {
 public:
  Kmeans(Corpus& corpus, const KmeansOptions& options, const Pause& pause)
      : corpus_(corpus),
        options_(options),
        pause_(pause),
        shape_(corpus.shape()),
        random_(options.seed),
        result_{{shape_, options.k},
                std::vector<uint32_t>(corpus.size()),
                std::vector<double>(corpus.size(), INFINITY)},
        cutoffs_(corpus.size(), INFINITY),
        sums_(options.k * shape_.dims) {}

  Clustering run() {
    seed();
    for (size_t round = 1; round <= options_.rounds; ++round) {
      if (!move_centres(true)) break;
      sweep({0, options_.k}, round, round < options_.rounds);
    }
    // Refills empty clusters. Each refill lowers the inertia; the limit guards against rounding.
    for (size_t extra = 0; extra < options_.k && move_centres(false); ++extra) {
      sweep({0, options_.k}, options_.rounds, false);
    }
    return std::move(result_);
  }

 private:
  Rows centres() const { return result_.centres.rows(); }
  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  void add_centre(const Vector& row) {
    std::memcpy(result_.centres.extend(1), row.data, shape_.row_bytes());
  }

  // k-means++ draws each centre in proportion to a row's inertia, which would take a sweep for
  // each. Drawing by the inertia at the last sweep, and accepting with the share of it that
  // remains, gives the same distribution. A sweep is made only when too many draws are refused.
  void seed() {
    add_centre(corpus_.row(random_() % corpus_.size()));
    for (size_t swept = 0; swept < options_.k;) {
      const size_t count = centres().count;
      sweep({swept, count - swept}, 0, count == options_.k);
      swept = count;
      if (swept < options_.k) draw_centres(swept);
    }
  }

  void draw_centres(size_t swept) {
    std::vector<double> totals(corpus_.size());
    std::transform_inclusive_scan(
        result_.distances.begin(), result_.distances.end(), totals.begin(), std::plus(),
        [&](double distance) { return inertia_of(options_.metric, distance); });
    for (size_t refused = 0; !result_.centres.full();) {
      pause_();
      const size_t fresh = centres().count - swept;
      if (fresh == most_unswept || (fresh > 0 && refused > 32 + 4 * fresh)) return;
      const auto drawn =
          std::min(static_cast<size_t>(std::ranges::upper_bound(totals, uniform() * totals.back()) -
                                       totals.begin()),
                   totals.size() - 1);
      const Vector row = corpus_.row(drawn);
      const double least = uniform() * inertia_of(options_.metric, result_.distances[drawn]);
      bool accepted = true;
      for (size_t i = swept; accepted && i < centres().count; ++i) {
        accepted =
            inertia_of(options_.metric, distance(options_.metric, row, centres()[i])) >= least;
      }
      if (accepted) {
        add_centre(row);
      } else {
        ++refused;
      }
    }
  }

  // Gives each row to the first nearest of these centres, if that is within its cutoff.
  void sweep(Range some, size_t round, bool with_sums) {
    corpus_.set_centres(centres().slice(some), round);
    std::ranges::fill(sums_, 0);
    for (size_t first = 0; first < corpus_.size();) {
      const Range part{first, std::min(corpus_.part_rows(), corpus_.size() - first)};
      corpus_.find_nearest(part, cutoffs_, [&](size_t row, size_t centre, double distance) {
        result_.clusters[row] = static_cast<uint32_t>(some.first + centre);
        result_.distances[row] = distance;
        cutoffs_[row] = TopK::just_under(distance);
      });
      if (with_sums) {
        corpus_.add_up({first,
                        std::span(result_.clusters).subspan(first, part.count),
                        {0, options_.k},
                        sums_});
      }
      first = part.end();
    }
  }

  // Moves each empty cluster's centre onto a far row, and with `to_means` the others to their rows'
  // mean. False if none moved.
  bool move_centres(bool to_means) {
    std::vector<size_t> sizes(options_.k);
    for (const uint32_t cluster : result_.clusters) ++sizes[cluster];
    std::vector<size_t> far = farthest_rows(static_cast<size_t>(std::ranges::count(sizes, 0)));
    const RowBuffer before = std::exchange(result_.centres, {shape_, options_.k});
    std::vector<double> shifts(options_.k);
    for (size_t i = 0; i < options_.k; ++i) {
      pause_();
      if (sizes[i] == 0 && !far.empty()) {
        add_centre(corpus_.row(far.back()));
        far.pop_back();
      } else if (sizes[i] == 0 || !to_means || !add_mean(i, sizes[i])) {
        add_centre(before.rows()[i]);
      }
      shifts[i] = distance(options_.metric, before.rows()[i], centres()[i]);
    }
    for (size_t row = 0; row < cutoffs_.size(); ++row) {
      cutoffs_[row] = farthest_after(result_.distances[row], shifts[result_.clusters[row]]);
    }
    return !std::ranges::equal(before.rows().bytes(), centres().bytes());
  }

  // False for unit vectors that cancel out.
  bool add_mean(size_t cluster, size_t size) {
    const std::span<double> mean = std::span(sums_).subspan(cluster * shape_.dims, shape_.dims);
    const Vector wide{mean.data(), {Element::float64, shape_.dims}};
    const double divisor = options_.metric == Metric::l2 ? static_cast<double>(size) : norm(wide);
    if (divisor == 0) return false;
    for (double& value : mean) value /= divisor;
    wide.store_as(shape_.element, result_.centres.extend(1));
    return true;
  }

  // Up to `count` rows that are not on their centre, the farthest last.
  std::vector<size_t> farthest_rows(size_t count) const {
    if (count == 0) return {};
    const double negligible = options_.metric == Metric::cosine ? 1e-12 : 0;
    TopK farthest(1, count);
    for (size_t row = 0; row < corpus_.size(); ++row) {
      if (result_.distances[row] > negligible) farthest.offer(0, {-result_.distances[row], row});
    }
    std::sort_heap(farthest.heap(0).begin(), farthest.heap(0).end());
    std::vector<size_t> rows;
    for (const Neighbour& found : farthest.heap(0)) rows.push_back(found.row);
    std::ranges::reverse(rows);
    return rows;
  }

  // The farthest that a row can be from its centre after that moves, by the triangle inequality,
  // with room for rounding. A cosine distance is half a squared chord.
  double farthest_after(double distance, double shift) const {
    if (options_.metric == Metric::l2) return (distance + shift) * (1 + 1e-9) + 1e-140;
    const double chord = std::sqrt(2 * distance + 1e-10) + std::sqrt(2 * shift + 1e-10);
    return chord * chord / 2;
  }

  Corpus& corpus_;
  KmeansOptions options_;
  const Pause& pause_;
  Shape shape_;
  std::mt19937_64 random_;
  Clustering result_;
  std::vector<double> cutoffs_;
  std::vector<double> sums_;
};

}  // namespace

Clustering kmeans(Corpus& corpus, const KmeansOptions& options, const Pause& pause) {
  return Kmeans(corpus, options, pause).run();
}

}  // namespace pgexact
