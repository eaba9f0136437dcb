#include "extension/index/search/passes.h"

#include <algorithm>

#include "codec/int8/cpu_pass.h"
#include "extension/index/storage/index_reader.h"
#include "extension/offload/settings.h"

namespace pgexact::index {
namespace {

constexpr size_t batch_growth = 8;

// A second pass costs the backend far more than a larger first batch does.
size_t first_batch(bool in_worker, size_t queries, size_t expected) {
  if (queries > 1) return std::max<size_t>(128, 2 * expected);
  return in_worker ? std::max<size_t>(64, expected) : std::max<size_t>(2048, 4 * expected);
}

// Keys may differ in the last bit from one device to another, so a new source starts from the
// beginning, and the slots already seen are passed over.
Position advance(const Position& last, uint64_t source, size_t queries, size_t expected) {
  const size_t least = first_batch(source != 0, queries, expected);
  return {source, source == last.source ? last.from : 0,
          std::min(std::max(last.wanted * batch_growth, least), max_batch / queries)};
}

std::vector<ScanRequest> requests_for(std::span<const QueryCursor> searches, const Position& at) {
  std::vector<ScanRequest> requests;
  requests.reserve(searches.size());
  for (const QueryCursor& one : searches) {
    requests.push_back({one.query.segments, one.query.codes, at.from, at.wanted});
  }
  return requests;
}

FoundBatch without_hints(const Batch& batch) {
  FoundBatch made{{}, batch.limit};
  made.found.reserve(batch.candidates.size());
  for (const Candidate candidate : batch.candidates) made.found.push_back({candidate, {}});
  return made;
}

Urgency urgency() {
  if (settings::offload == settings::offload_auto) return Urgency::if_convenient;
  return settings::offload == settings::offload_required ? Urgency::evict_and_wait : Urgency::evict;
}

}  // namespace

Passes::Passes(Relation index, const format::Meta& meta, size_t dims, bool with_hints)
    : index_(index),
      meta_(meta),
      dims_(dims),
      allowance_(rounding_allowance(meta.metric, meta.precision, dims)),
      with_hints_(with_hints) {
  for (size_t i = 0; i < meta.segment_count; ++i) {
    if (meta.segments[i].dims != dims) {
      has_other_dimensions_ = true;
    } else if (meta.units(i) > 0) {
      segments_.push_back(i);
      centres_.push_back(read_centre(index, meta, i));
    }
  }
}

CodedQuery Passes::encode(const Vector& query) const {
  CodedQuery coded{{}, std::vector<int16_t>(segments_.size() * dims_)};
  for (size_t i = 0; i < segments_.size(); ++i) {
    coded.segments.push_back(
        {meta_.segments[segments_[i]].first_slot,
         static_cast<uint32_t>(meta_.end_slot(segments_[i])),
         encode_query(centres_[i], query, meta_.precision, &coded.codes[i * dims_])});
  }
  return coded;
}

size_t Passes::most_queries(size_t expected) const {
  const size_t bytes = segments_.size() * (sizeof(SegmentQuery) + dims_ * sizeof(int16_t)) + 128;
  return std::clamp<size_t>(
      std::min(ipc::input_bytes / bytes, max_batch / first_batch(false, 2, expected)), 1,
      ipc::max_scan_queries);
}

double Passes::bound(Candidate candidate) const {
  const float key = bound_of(candidate);
  return key > -INFINITY ? distance_bound(meta_.metric, key, allowance_) : -HUGE_VAL;
}

void Passes::run(std::span<QueryCursor> searches, size_t expected, Placement& placement) const {
  Position position;
  std::optional<std::vector<FoundBatch>> batches =
      run_in_worker(searches, expected, placement, position);
  const Placement::Timer timer = placement.time_backend();
  if (!batches) {
    position = advance(searches[0].next, 0, searches.size(), expected);
    batches = run_here(searches, position);
  }
  const size_t slots = meta_.slots();
  for (size_t i = 0; i < searches.size(); ++i) {
    FoundBatch& batch = (*batches)[i];
    if (has_other_dimensions_) add_other_dimensions(batch, position);
    // The worker's copy may be newer than the metapage, and have slots past its end.
    std::erase_if(batch.found,
                  [&](const Found& found) { return slot_of(found.candidate) >= slots; });
    searches[i].found = std::move(batch.found);
    searches[i].next = {position.source, batch.limit, position.wanted};
  }
}

std::optional<std::vector<FoundBatch>> Passes::run_in_worker(std::span<const QueryCursor> searches,
                                                             size_t expected, Placement& placement,
                                                             Position& position) const {
  if (segments_.empty() || meta_.change == 0) return {};
  if (RelationUsesLocalBuffers(index_)) {
    placement.set_reason(Reason::temporary_index);  // its pages are this backend's alone
    return {};
  }
  WorkerLink* link = placement.choose(
      [&](const Costs& costs) { return worker_scans_faster(costs, meta_.blocks); });
  if (link == nullptr) return {};
  // A scan may be a cursor's, and must not keep the connection, whatever happens.
  const std::shared_ptr<void> release(nullptr, [&](void* /*nothing*/) { placement.release(); });
  try {
    const Placement::Timer timer = placement.time_worker();
    position = advance(searches[0].next, link->worker_starts(), searches.size(), expected);
    return scan_resident(link->client(), index_, meta_, dims_, requests_for(searches, position),
                         urgency(), with_hints_);
  } catch (const ipc::ConnectionError& error) {
    placement.fall_back(error);
    return {};
  }
}

std::vector<FoundBatch> Passes::run_here(std::span<const QueryCursor> searches,
                                         const Position& position) const {
  const std::vector<ScanRequest> requests = requests_for(searches, position);
  CpuPass pass(requests, dims_);
  for (size_t i = 0; i < segments_.size(); ++i) {
    read_units(index_, meta_, segments_[i], {0, meta_.units(segments_[i])}, [&](const Unit& unit) {
      pass.offer(i, unit.coefficients, unit.codes, unit.first_slot, unit.rows, unit.upcoming);
    });
  }
  std::vector<FoundBatch> batches;
  for (Selector& selector : pass.finish()) batches.push_back(without_hints(selector.take()));
  return batches;
}

// These have no bound. Most are dead; a visible one makes the operator raise its own error.
void Passes::add_other_dimensions(FoundBatch& batch, const Position& position) const {
  Selector selector(position.from, 2 * position.wanted);  // the most that the batch may hold
  selector.merge({{}, batch.limit});
  for (const Found& found : batch.found) selector.offer(found.candidate);
  for (size_t i = 0; i < meta_.segment_count; ++i) {
    if (meta_.segments[i].dims == dims_) continue;
    read_units(index_, meta_, i, {0, meta_.units(i)}, [&](const Unit& unit) {
      for (size_t row = 0; row < unit.rows; ++row) {
        if (!unit.tids[row].used()) continue;
        selector.offer(make_candidate(-INFINITY, static_cast<uint32_t>(unit.first_slot + row)));
      }
    });
  }
  batch = without_hints(selector.take());
}

}  // namespace pgexact::index
