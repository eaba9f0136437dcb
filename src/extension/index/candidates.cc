#include "extension/index/candidates.h"

#include <algorithm>

#include "extension/index/resident.h"
#include "extension/index/units.h"
#include "extension/settings.h"

namespace pgexact::index {
namespace {

// A second pass costs the backend far more than a larger first batch does.
constexpr size_t first_worker_batch = 64;
constexpr size_t first_backend_batch = 2048;
constexpr size_t batch_growth = 8;

Urgency urgency() {
  if (settings::offload == settings::offload_auto) return Urgency::if_convenient;
  return settings::offload == settings::offload_required ? Urgency::evict_and_wait : Urgency::evict;
}

}  // namespace

Candidates::Candidates(Relation index, const format::Meta& meta, const Vector& query,
                       Placement& placement)
    : index_(index),
      meta_(meta),
      placement_(placement),
      dims_(query.shape.dims),
      allowance_(rounding_allowance(meta.metric, meta.precision, dims_)) {
  for (size_t i = 0; i < meta.segment_count; ++i) {
    if (meta.segments[i].dims != dims_ || meta.units(i) == 0) continue;
    codes_.resize(codes_.size() + dims_);
    const KeyTerms terms = encode_query(read_frame(index, meta, i), query, meta.precision,
                                        &codes_[codes_.size() - dims_]);
    segments_.push_back(i);
    queries_.push_back(
        {meta.segments[i].first_slot, static_cast<uint32_t>(meta.end_slot(i)), terms});
  }
  fetch_batch();
}

std::optional<double> Candidates::bound() const {
  const Candidate first = batch_.candidates.empty() ? batch_.limit : batch_.candidates.back();
  if (first == no_candidate) return {};
  return distance_bound(meta_.metric, key_of(first), allowance_);
}

std::optional<uint32_t> Candidates::next() {
  if (batch_.candidates.empty()) {
    fetch_batch();
    return {};
  }
  returned_.push_back(slot_of(batch_.candidates.back()));
  batch_.candidates.pop_back();
  return returned_.back();
}

void Candidates::fetch_batch() {
  if (!returned_.empty()) seen_.resize(meta_.slots());
  for (const uint32_t slot : std::exchange(returned_, {})) seen_[slot] = true;

  std::optional<Batch> remote = scan_in_worker();
  const Placement::Timer timer = placement_.time_backend();
  if (!remote) request_ = begin_request(0, first_backend_batch);
  // Room for a worker's whole batch, which may be twice what was wanted.
  Selector selector(request_.from, remote ? 2 * request_.wanted : request_.wanted);
  if (remote) {
    selector.merge(*remote);
  } else {
    scan_pages(request_, selector);
  }
  offer_other_dimensions(selector);
  batch_ = selector.take();
  // The worker's copy may be newer than the metapage, and have slots past its end.
  const size_t slots = meta_.slots();
  std::erase_if(batch_.candidates, [&](Candidate candidate) {
    return slot_of(candidate) >= slots || (!seen_.empty() && seen_[slot_of(candidate)]);
  });
  std::ranges::sort(batch_.candidates, std::greater());
}

// Keys may differ in the last bit from one device to another, so a new source starts from the
// beginning, and the slots already seen are passed over.
ScanRequest Candidates::begin_request(uint64_t source, size_t least_wanted) {
  if (std::exchange(source_, source) != source) batch_.limit = 0;
  return {queries_, codes_, batch_.limit,
          std::clamp(request_.wanted * batch_growth, least_wanted, max_batch)};
}

std::optional<Batch> Candidates::scan_in_worker() {
  // A temporary index's pages are this backend's alone.
  if (queries_.empty() || meta_.change == 0 || RelationUsesLocalBuffers(index_)) return {};
  WorkerLink* link = placement_.choose([&](const Costs& costs) {
    return worker_scan_time(costs, meta_.blocks) < 0.8 * backend_scan_time(costs, meta_.blocks);
  });
  if (link == nullptr) return {};
  // A scan may be a cursor's, and must not keep the connection, whatever happens.
  const std::shared_ptr<void> release(nullptr, [&](void* /*nothing*/) { placement_.release(); });
  try {
    const Placement::Timer timer = placement_.time_worker();
    request_ = begin_request(link->worker_starts(), first_worker_batch);
    return scan_resident(link->client(), index_, meta_, dims_, request_, urgency());
  } catch (const ipc::ConnectionError& error) {
    placement_.fall_back(error.what());
    return {};
  }
}

void Candidates::scan_pages(const ScanRequest& request, Selector& selector) const {
  for (size_t i = 0; i < segments_.size(); ++i) {
    const simd::SplitQuery query(request.codes.subspan(i * dims_, dims_));
    read_units(index_, meta_, segments_[i], {0, meta_.units(segments_[i])}, [&](const Unit& unit) {
      selector.offer_rows(queries_[i].terms, query, unit.terms, unit.codes, unit.first_slot,
                          unit.rows, unit.upcoming);
    });
  }
}

// These have no bound. Most are dead; a visible one makes the operator raise its own error.
void Candidates::offer_other_dimensions(Selector& selector) const {
  for (size_t i = 0; i < meta_.segment_count; ++i) {
    if (meta_.segments[i].dims == dims_) continue;
    read_units(index_, meta_, i, {0, meta_.units(i)}, [&](const Unit& unit) {
      for (size_t row = 0; row < unit.rows; ++row) {
        if (!unit.tids[row].used()) continue;
        selector.offer(make_candidate(-INFINITY, static_cast<uint32_t>(unit.first_slot + row)));
      }
    });
  }
}

}  // namespace pgexact::index
