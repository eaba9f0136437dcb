// Passes over an index's codes, for one query or for many, in the worker or in the backend.
#pragma once

#include "extension/index/search/resident_index.h"
#include "extension/offload/placement.h"

namespace pgexact::index {

// A query in the centre of each segment.
struct CodedQuery {
  std::vector<SegmentQuery> segments;
  std::vector<int16_t> codes;
};

// How far a query's batches have come.
struct Position {
  uint64_t source = 0;  // 0 for the backend, or else which worker process
  Candidate from = 0;
  size_t wanted = 0;
};

// A query, with its latest batch.
struct QueryCursor {
  CodedQuery query;
  std::vector<Found> found{};  // in any order
  Position next{};
};

class Passes {
 public:
  // For queries of `dims` dimensions. The metapage must have been read after the scan's snapshot
  // was taken, and outlive this. Hints are for a scan that will turn most rows down unverified.
  Passes(Relation index, const format::Meta& meta, size_t dims, bool with_hints = false);

  CodedQuery encode(const Vector& query) const;

  // How many queries that expect to need so many candidates can share one call of run().
  size_t most_queries(size_t expected) const;

  // Gives each its next batch, larger than the last. All must be at the same position.
  void run(std::span<QueryCursor> searches, size_t expected, Placement& placement) const;

  // No row with this candidate or a later one is nearer. -∞ if nothing is known about it.
  double bound(Candidate candidate) const;

  Relation index() const { return index_; }
  const format::Meta& meta() const { return meta_; }

 private:
  std::optional<std::vector<FoundBatch>> run_in_worker(std::span<const QueryCursor> searches,
                                                       size_t expected, Placement& placement,
                                                       Position& position) const;
  std::vector<FoundBatch> run_here(std::span<const QueryCursor> searches,
                                   const Position& position) const;
  void add_other_dimensions(FoundBatch& batch, const Position& position) const;

  Relation index_;
  const format::Meta& meta_;
  size_t dims_;
  double allowance_;
  bool with_hints_;
  std::vector<size_t> segments_;  // those of the queries' dimensions
  std::vector<Centre> centres_;
  bool has_other_dimensions_ = false;
};

}  // namespace pgexact::index
