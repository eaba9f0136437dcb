// Learns how far searches must reach to meet a recall target, from audits of live searches.
//
// A pass gives each of its cells a level, and an approximate pass visits the cells up to some
// level, its reach. An audit is an exact pass that tells the level of each true neighbour, and so
// the recall of every reach. One calibration therefore serves every target, but only searches of
// one kind. It is not thread-safe.
#pragma once

#include <array>
#include <optional>
#include <span>

namespace pgexact {

class RecallCalibration {
 public:
  // A row at this level or above is found by no reach.
  static constexpr size_t levels = 384;

  // The least reach that is very likely to meet the target on average. Empty if none is known to.
  std::optional<size_t> reach_for(double target) const;

  // Whether the next search is to be an audit, which is then charged `work` in advance. All are
  // until there have been enough; from then on audits get a fixed share of the work.
  bool takes_audit(double work);
  // The mean work of the latest searches; or infinity if the next is to be an audit.
  double next_work() const;
  // For each search that is not an audit.
  void add_search(double work);
  // Takes the level of each of an audit's true neighbours, and its work beyond the advance. Returns
  // the recall that the search would have had, unless no reach was known and it had to be exact. If
  // audits keep falling short of their targets, the calibration starts again.
  std::optional<double> add_audit(std::span<const size_t> needed, double target,
                                  double further_work);

 private:
  bool is_audit_due() const;

  // By reach: the sums of the audits' missed shares and of their squares. Older audits fade.
  std::array<double, levels> missed_{};
  std::array<double, levels> squares_{};
  double audits_ = 0;
  double credit_ = 0;  // work that audits may take
  double usual_work_ = 0;
  double shortfall_ = 0;  // Page's cumulative sum of the misses beyond those allowed
};

}  // namespace pgexact
