// One request's state during a pass over ordered rows: its plan, its queries, and its smallest
// candidates so far.
//
// All the threads of the pass share it, so that each rules rows out by the tightest limit.
#pragma once

#include <atomic>
#include <mutex>

#include "codec/cells/pass_plan.h"
#include "codec/int8/dots_kernel.h"

namespace pgexact {

// A request's query for one range.
struct PreparedQuery {
  BoundCoefficients coefficients;
  simd::SplitQuery codes;
  std::optional<StagedQuery> staged;  // empty if the range's rows are all to be read in full
};

class CellSearch {
 public:
  explicit CellSearch(const ScanRequest& request) : request_(request) {}

  // These two come before all other calls, in this order.
  void make_plan(const OrderedRows& index, std::span<const Range> ranges) {
    plan_ = plan_request(index, ranges, request_.sieve);
  }
  void make_queries(const OrderedRows& index, std::span<const Range> ranges);

  const ScanRequest& request() const { return request_; }
  const RequestPlan& plan() const { return plan_; }
  const PreparedQuery& query(size_t range) const { return queries_[range]; }

  // No candidate from this one on can enter the batch.
  Candidate limit() const { return limit_.load(std::memory_order_relaxed); }
  // The limit, for the kernel. Empty if the range's rows must be read in full for now.
  std::optional<StageCutoff> cutoff(size_t range) const;
  // Sets the first limit from a sample of the request's candidates, if it is large enough. They do
  // not enter the batch, since the pass will come to their rows again.
  void seed(std::vector<Candidate>& sample);
  // The sample's last candidate of those that the recall target is about, or else no_candidate.
  Candidate seeded_target() const { return seeded_target_; }
  // After seeding: replaces the plan with a part of it, and each query with one that keeps fewer
  // rows.
  void approximate(RequestPlan plan, const std::function<StagedQuery(StagedQuery)>& narrowed);
  // Moves the candidates into the batch.
  void add(std::vector<Candidate>& found);
  // The same, unless another thread is at it. Sleeping on the lock would take far longer than going
  // on with a looser limit.
  void try_to_add(std::vector<Candidate>& found);

  // Notes a thread's progress, from which the search may be abandoned. `passed` are the rows that
  // the short codes let through, read yet or not.
  void count(const ShortCodeCounts& counts, uint64_t passed, uint64_t kept);
  // Whether so many rows survive that a pass over the int8 codes alone will be quicker.
  bool is_abandoned() const { return is_abandoned_.load(std::memory_order_relaxed); }

  // After all threads have ended. If the search was abandoned, only its short_codes count.
  Batch take();

 private:
  void add_under_lock(std::vector<Candidate>& found);

  const ScanRequest& request_;
  RequestPlan plan_;
  Candidate seeded_target_ = no_candidate;
  std::vector<PreparedQuery> queries_;  // by range

  // What is read often and what is written often lie in different cache lines.
  std::atomic<Candidate> limit_ = no_candidate;
  std::atomic<bool> is_abandoned_ = false;
  alignas(64) std::atomic<uint64_t> screened_ = 0;
  std::atomic<uint64_t> survived_ = 0;
  std::atomic<uint64_t> bypassed_ = 0;
  std::atomic<uint64_t> passed_ = 0;
  std::atomic<uint64_t> kept_ = 0;
  alignas(64) std::mutex mutex_;
  std::vector<Candidate> heap_;
};

}  // namespace pgexact
