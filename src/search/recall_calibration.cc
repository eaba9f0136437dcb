#include "search/recall_calibration.h"

#include <algorithm>
#include <cmath>

namespace pgexact {
namespace {

// So many audits place a target of 0.99 within half of its allowance.
constexpr double least_audits = 200;
constexpr double remembered_audits = 1024;
constexpr double remembered_searches = 32;
// Audits get this share of the other searches' work.
constexpr double audit_share = 0.04;

// A reach must meet its target with this many standard errors to spare, and this many searches that
// miss every row, which stand for the kinds that no audit has met yet.
constexpr double spare_errors = 2;
constexpr double unseen_failures = 0.5;
// It aims at this part of the allowed misses. The rest is for a drift that the audits have yet to
// see.
constexpr double aimed_share = 0.9;

// The calibration starts again once the misses beyond the allowance add up to so many whole
// searches, plus the allowance of so many. Chance alone does that once in thousands of audits.
constexpr double tolerated_failures = 1.5;
constexpr double tolerated_allowances = 60;

}  // namespace

std::optional<size_t> RecallCalibration::reach_for(double target) const {
  if (audits_ < least_audits) return {};
  size_t low = 0;
  for (size_t high = levels; low < high;) {
    const size_t reach = (low + high) / 2;
    const double most =
        missed_[reach] + spare_errors * std::sqrt(squares_[reach]) + unseen_failures;
    most <= aimed_share*(1 - target)* audits_ ? high = reach : low = reach + 1;
  }
  return low < levels ? std::optional(low) : std::nullopt;
}

bool RecallCalibration::is_audit_due() const { return audits_ < least_audits || credit_ >= 0; }

double RecallCalibration::next_work() const { return is_audit_due() ? INFINITY : usual_work_; }

bool RecallCalibration::takes_audit(double work) {
  if (!is_audit_due()) return false;
  credit_ -= work;
  return true;
}

void RecallCalibration::add_search(double work) {
  credit_ += audit_share * work;
  usual_work_ += (work - usual_work_) / remembered_searches;
}

std::optional<double> RecallCalibration::add_audit(std::span<const size_t> needed, double target,
                                                   double further_work) {
  std::array<double, levels + 1> found{};  // the share of the rows at each level
  for (const size_t level : needed)
    found[std::min(level, levels)] += 1 / static_cast<double>(needed.size());
  const std::optional<size_t> reach = reach_for(target);
  constexpr double kept = 1 - 1 / remembered_audits;
  double missed = 0;
  double missed_at_reach = 0;
  for (size_t level = levels; level-- > 0;) {
    missed += found[level + 1];
    missed_[level] = kept * missed_[level] + missed;
    squares_[level] = kept * kept * squares_[level] + missed * missed;
    if (level == reach) missed_at_reach = missed;
  }
  // The first audits are searches that would have been exact anyway.
  credit_ = audits_ < least_audits ? 0 : credit_ - further_work;
  audits_ = kept * audits_ + 1;

  shortfall_ = std::max(0.0, shortfall_ + missed_at_reach - (1 - target));
  if (shortfall_ > tolerated_failures + tolerated_allowances * (1 - target)) *this = {};
  return reach ? std::optional(1 - missed_at_reach) : std::nullopt;
}

}  // namespace pgexact
