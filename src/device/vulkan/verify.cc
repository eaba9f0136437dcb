#include "device/vulkan/verify.h"

#include <algorithm>

#include "codec/int8/bounds.h"
#include "util/grouping.h"

namespace pgexact::vulkan {
namespace {

// Unless it is inlined, GCC takes it for a function with no effect, and drops the call.
[[gnu::always_inline]] inline void prefetch_start(const Vector& vector) {
  const std::span<const std::byte> bytes = vector.bytes();
  for (size_t at = 0; at < std::min<size_t>(bytes.size(), 1024); at += 64)
    __builtin_prefetch(&bytes[at]);
}

// Takes some queries in turn, on one thread. A candidate's slot is its pair's place in the list.
class Verifier {
 public:
  Verifier(const Verification& task, std::span<const ScreenedPair> screened)
      : task_(task),
        screened_(screened),
        allowance_(rounding_allowance(task.metric, Precision::float64, task.rows.shape.dims)) {}

  void take_query(size_t query, std::span<const uint32_t> places) {
    const size_t k = task_.nearest.k;
    const size_t first_match = matches.size();
    double cutoff = task_.cutoffs[query - task_.asked.first];
    std::span<Candidate> left = candidates_for(query, places);
    // Each batch is twice the last, so that choosing them stays cheap when none is ruled out.
    for (size_t batch = k; batch < left.size(); batch *= 2) {
      std::ranges::nth_element(left, left.begin() + static_cast<ptrdiff_t>(batch));
      measure(left.first(batch), cutoff);
      left = left.subspan(batch);
      const std::span<Match> own = std::span(matches).subspan(first_match);
      if (own.size() < k) continue;
      std::ranges::nth_element(own, own.begin() + static_cast<ptrdiff_t>(k - 1), {},
                               &Match::distance);
      cutoff = own[k - 1].distance;
      left = those_that_may_match(query, left, cutoff);
    }
    measure(left, cutoff);
  }

  std::vector<Match> matches;
  Effort effort;

 private:
  const ScreenedPair& pair_of(Candidate candidate) const { return screened_[slot_of(candidate)]; }

  // The bounds serve only to order the pairs.
  std::span<Candidate> candidates_for(size_t query, std::span<const uint32_t> places) {
    const Nearest& nearest = task_.nearest;
    const BoundCoefficients own =
        bound_coefficients(task_.metric, nearest.query_stats[query], allowance_);
    candidates_.clear();
    for (const uint32_t place : places) {
      const ScreenedPair& pair = screened_[place];
      if (nearest.have_equal_tags(query, pair.row)) continue;
      const float gap =
          gap_for(own, task_.row_coefficients[pair.row], static_cast<float>(pair.product));
      candidates_.push_back(make_candidate(gap, place));
    }
    return candidates_;
  }

  std::span<Candidate> those_that_may_match(size_t query, std::span<Candidate> all, double cutoff) {
    const QueryCoefficients own =
        cutoff_coefficients(task_.metric, task_.nearest.query_stats[query], cutoff, allowance_);
    const auto ruled_out = std::ranges::remove_if(all, [&](Candidate candidate) {
      const ScreenedPair& pair = pair_of(candidate);
      return !may_match(own, task_.row_coefficients[pair.row], pair.product);
    });
    effort.passed_over += ruled_out.size();
    return all.first(all.size() - ruled_out.size());
  }

  void measure(std::span<const Candidate> batch, double cutoff) {
    const Sum sum = sum_for(task_.metric);
    for (size_t i = 0; i < batch.size(); ++i) {
      const ScreenedPair& pair = pair_of(batch[i]);
      // Rows come in no order. The sums prefetch the rest of their first vector, and either order
      // gives the same bits.
      if (i + 1 < batch.size()) prefetch_start(task_.rows[pair_of(batch[i + 1]).row]);
      const double distance = distance_from(
          task_.metric, raw_sums(sum, task_.rows[pair.row], task_.queries[pair.query]));
      if (distance <= cutoff) matches.push_back({pair.query, pair.row, distance});
    }
    effort.verified += batch.size();
  }

  const Verification& task_;
  std::span<const ScreenedPair> screened_;
  double allowance_;
  std::vector<Candidate> candidates_;
};

}  // namespace

Effort verify(const Verification& task, std::span<const ScreenedPair> screened, ThreadPool& threads,
              std::vector<Match>& out) {
  out.clear();
  if (screened.empty()) return {};
  std::vector<uint32_t> labels(screened.size());
  std::ranges::transform(screened, labels.begin(), &ScreenedPair::query);
  const Grouping by_query(labels, task.asked);
  // Enough queries to be worth waking a thread for.
  const size_t step = divide_up(task.asked.count << 19,
                                screened.size() * std::max<size_t>(task.rows.shape.dims, 64));
  Effort effort;
  std::mutex appending;
  threads.run(divide_up(task.asked.count, step), [&](size_t part) {
    Verifier verifier(task, screened);
    for (size_t i = part * step; i < std::min((part + 1) * step, task.asked.count); ++i) {
      verifier.take_query(task.asked.first + i, by_query.members_of(i));
    }
    const std::lock_guard lock(appending);
    out.insert(out.end(), verifier.matches.begin(), verifier.matches.end());
    effort.verified += verifier.effort.verified;
    effort.passed_over += verifier.effort.passed_over;
  });
  return effort;
}

}  // namespace pgexact::vulkan
