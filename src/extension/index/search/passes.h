// Makes passes over an index's codes, for one search or for many, in the worker or in the backend.
//
// Each pass is computed afresh from a request, so the worker may fail between any two. No
// connection to the worker stays in use between passes, so a cursor may pause at any point.
#pragma once

#include "extension/index/search/resident_index.h"
#include "extension/offload/placement.h"
#include "extension/types/formats.h"

namespace pgexact::index {

// Where a search's next pass resumes.
struct Position {
  // For a batch that no pass can go on from.
  static constexpr uint64_t no_source = UINT64_MAX;

  uint64_t source = 0;  // of the last pass: 0 for the backend, which worker process, or no_source
  Candidate from = 0;
  size_t wanted = 0;  // by the last pass
  size_t enough = 0;
};

// One query's progress through the index: its codes, its latest candidates, and where the next pass
// resumes.
struct QueryCursor {
  std::vector<std::byte> query;
  std::vector<Found> found{};  // in any order
  Position next{};
  std::vector<uint32_t> seen{};  // a SlotMask's words, for the batches before `found`
  std::shared_ptr<const SieveMaker>
      sieve{};                     // for the next pass, or null; one for TIDs is its last step
  std::optional<uint64_t> kept{};  // slots, by that of the last pass
  RecallTarget recall{};           // for the first pass
  double visited = 0;              // the share of the rows that its passes have read
};

struct SearchQuery {
  Datum plain;  // detoasted
  Rows vectors;
};

class Passes {
 public:
  // The reader must outlive this.
  explicit Passes(const IndexReader& index, Hints hints = Hints::none);

  const IndexReader& index() const { return index_; }
  const Codec& codec() const { return *codec_; }
  // Those that a cursor's query is encoded for, in that order.
  std::span<const Segment> segments() const { return segments_; }

  // Empty if the index cannot bound the distances from this value; the operator must then compute
  // them, or raise its error. The result lives in the current memory context.
  //
  // Passes serve one length of vector at a time. This may change it to the value's, and a cursor
  // must then wait until it has changed back.
  std::optional<SearchQuery> read(NullableDatum value, Format format,
                                  bool may_change_length = true);
  // A cursor that has no batch yet.
  QueryCursor begin(const Rows& query) const;

  // How many searches that expect to need so many candidates can share one call of advance().
  size_t most_queries(size_t expected) const;

  // Gives each cursor its next batch, larger than the last and with no slot that it has had.
  // Several cursors may share only their first pass, and the first one's sieve and recall target
  // serve all. After an approximate pass the next one starts again, so that no row is lost for
  // good.
  void advance(std::span<QueryCursor> cursors, size_t expected, Placement& placement) const;

 private:
  void take_length(size_t dims);
  std::vector<ScanRequest> requests_for(std::span<const QueryCursor> cursors,
                                        const Position& position) const;
  std::optional<std::vector<FoundBatch>> run_in_worker(std::span<const QueryCursor> cursors,
                                                       size_t expected, Placement& placement,
                                                       Position& position) const;
  Batch rows_of_other_lengths(const Position& position, const SieveMaker* sieve) const;

  const IndexReader& index_;
  std::unique_ptr<const Codec> codec_;
  Hints hints_;
  // The segments that have the current length, with their slots and centres.
  std::vector<Segment> segments_;
  std::vector<Range> ranges_;
  std::vector<Centre> centres_;
  std::vector<Segment> other_segments_;
};

}  // namespace pgexact::index
