#include "extension/index/search/passes.h"

#include "extension/index/search/backend_pass.h"
#include "extension/index/search/sifted_slots.h"
#include "extension/index/storage/column.h"
#include "extension/offload/settings.h"

namespace pgexact::index {
namespace {

// Bounds may differ in the last bit between devices, so a pass that runs in another process than
// the last one starts again from the smallest candidate.
Position next_position(const Position& last, uint64_t source, size_t queries, size_t expected) {
  return {source, source == last.source ? last.from : 0,
          cost::batch_size(source != 0, queries, expected, last.wanted),
          cost::enough_candidates(expected, last.enough)};
}

void note_seen(QueryCursor& cursor, size_t slots) {
  if (!cursor.found.empty()) cursor.seen.resize(divide_up(slots, SlotMask::word_slots));
  for (const Found& found : cursor.found) {
    const uint32_t slot = slot_of(found.candidate);
    cursor.seen[slot / SlotMask::word_slots] |= 1U << slot % SlotMask::word_slots;
  }
}

FoundBatch without_hints(const Batch& batch) {
  FoundBatch made{{}, batch.limit, batch.short_codes, batch.kept};
  made.found.reserve(batch.candidates.size());
  for (const Candidate candidate : batch.candidates) made.found.push_back({candidate, {}});
  return made;
}

void add_unbounded(const Batch& others, FoundBatch& batch) {
  for (const Candidate candidate : others.candidates) batch.found.push_back({candidate, {}});
  batch.limit = std::min(batch.limit, others.limit);
  std::erase_if(batch.found, [&](const Found& found) { return found.candidate >= batch.limit; });
}

Urgency urgency() {
  if (settings::offload == settings::offload_auto) return Urgency::if_convenient;
  return settings::offload == settings::offload_required ? Urgency::evict_and_wait : Urgency::evict;
}

}  // namespace

Passes::Passes(const IndexReader& index, Hints hints) : index_(index), hints_(hints) {
  columns_of(index.relation()).check_values(index.filter_columns());
  take_length(std::max<size_t>(1, index.dims()));
}

void Passes::take_length(size_t dims) {
  codec_ = make_codec(index_.codec(dims));
  segments_.clear();
  ranges_.clear();
  centres_.clear();
  other_segments_.clear();
  for (const Segment& segment : index_.segments()) {
    if (segment.dims != codec_->spec().dims) {
      other_segments_.push_back(segment);
    } else if (segment.slots.count > 0) {
      segments_.push_back(segment);
      ranges_.push_back(segment.slots);
      centres_.push_back(index_.centre(segment.number));
    }
  }
}

std::optional<SearchQuery> Passes::read(NullableDatum value, Format format,
                                        bool may_change_length) try {
  if (value.isnull) return {};
  const Datum plain = pg([&] { return PointerGetDatum(PG_DETOAST_DATUM_COPY(value.value)); });
  const CheckedVectors checked = read_vectors(plain, format, index_.metric());
  const Rows& rows = checked.rows;
  const auto has_its_length = [&](const Segment& one) { return one.dims == rows.shape.dims; };
  if (may_change_length && std::ranges::any_of(other_segments_, has_its_length))
    take_length(rows.shape.dims);
  const bool fits_request =
      rows.count <= UINT16_MAX &&
      ranges_.size() * (sizeof(Range) + rows.count * codec_->query_size()) <= ipc::max_query_bytes;
  if (checked.has_no_distance || index_.dims() == 0 || rows.shape.dims != codec_->spec().dims ||
      !fits_request)
    return {};
  return SearchQuery{plain, rows};
} catch (const SqlError&) {
  return {};
}

QueryCursor Passes::begin(const Rows& query) const {
  QueryCursor cursor;
  cursor.query.reserve(centres_.size() * query.count * codec_->query_size());
  for (const Centre& centre : centres_) {
    for (size_t i = 0; i < query.count; ++i) codec_->append_query(centre, query[i], cursor.query);
  }
  return cursor;
}

size_t Passes::most_queries(size_t expected) const {
  if (codec_->spec().has_tokens()) return 1;  // its tokens share the pass already
  const size_t bytes = ranges_.size() * (sizeof(Range) + codec_->query_size()) + 128;
  return std::clamp<size_t>(
      std::min(ipc::max_query_bytes / bytes, max_batch / cost::batch_size(false, 2, expected, 0)),
      1, ipc::max_scan_queries);
}

void Passes::advance(std::span<QueryCursor> cursors, size_t expected, Placement& placement) const {
  const size_t slots = index_.slots();
  note_seen(cursors[0], slots);
  Position position;
  std::optional<std::vector<FoundBatch>> batches =
      run_in_worker(cursors, expected, placement, position);
  const Placement::Timer timer = placement.time_backend();
  if (!batches) {
    position = next_position(cursors[0].next, 0, cursors.size(), expected);
    batches.emplace();
    const PagesScanned scanned =
        scan_pages(index_, *codec_, segments_, requests_for(cursors, position));
    for (const Batch& batch : scanned.batches) batches->push_back(without_hints(batch));
    placement.parallel_workers += scanned.parallel_workers;
  }
  const Batch others = rows_of_other_lengths(position, cursors[0].sieve.get());
  for (size_t i = 0; i < cursors.size(); ++i) {
    FoundBatch& batch = (*batches)[i];
    placement.short_codes += batch.short_codes;
    if (!others.candidates.empty()) add_unbounded(others, batch);
    cursors[i].kept = cursors[0].sieve ? std::optional(batch.kept + others.kept) : std::nullopt;
    // The resident index may be newer than the reader, with slots past its end; and a slot that the
    // snapshot cannot see may have got a new row, and so a new bound.
    const SlotMask seen{cursors[i].seen};
    std::erase_if(batch.found, [&](const Found& found) {
      return slot_of(found.candidate) >= slots || seen.leaves_out(slot_of(found.candidate));
    });
    cursors[i].found = std::move(batch.found);
    placement.recent_slots += batch.recent_slots;
    const bool starts_again =
        batch.recent_slots > 0 || batch.recall.kind == RecallReport::Kind::approximate;
    cursors[i].next = {starts_again ? Position::no_source : position.source, batch.limit,
                       position.wanted, position.enough};
    cursors[i].visited = std::min(1.0, cursors[i].visited + batch.recall.visited);
    // A search that its first pass does not settle is a hard one, so it goes on exactly.
    cursors[i].recall = {};
  }
}

std::vector<ScanRequest> Passes::requests_for(std::span<const QueryCursor> cursors,
                                              const Position& position) const {
  std::vector<ScanRequest> requests;
  requests.reserve(cursors.size());
  for (const QueryCursor& cursor : cursors) {
    // A pass that starts again leaves out what the search has seen, as far as a message has room.
    const size_t words = position.from == 0 ? std::min(cursor.seen.size(), ipc::max_mask_words) : 0;
    requests.push_back({ranges_,
                        cursor.query,
                        position.from,
                        position.wanted,
                        {std::span(cursor.seen).first(words)},
                        position.enough,
                        cursors[0].sieve ? cursors[0].sieve->sieve() : Sieve{}});
    // Filters outside the pass make a search need more of the smallest candidates.
    const auto needed =
        static_cast<size_t>(static_cast<double>(position.enough) / cost::candidates_per_row);
    RecallTarget& recall = requests.back().recall = cursors[0].recall;
    if (position.enough > least_short_batch) recall.rows = std::max(recall.rows, needed);
  }
  return requests;
}

std::optional<std::vector<FoundBatch>> Passes::run_in_worker(std::span<const QueryCursor> cursors,
                                                             size_t expected, Placement& placement,
                                                             Position& position) const {
  if (segments_.empty() || index_.change() == 0) return {};
  if (RelationUsesLocalBuffers(index_.relation())) {
    placement.set_reason(Reason::temporary_index);  // its pages are this backend's alone
    return {};
  }
  WorkerLink* link = placement.choose(
      [&](const Costs& costs) { return cost::worker_scans_faster(costs, index_.pages()); });
  if (link == nullptr) return {};
  // A cursor may keep a search open for long, so the connection is released on every path.
  const std::shared_ptr<void> release(nullptr, [&](void* /*nothing*/) { placement.release(); });
  try {
    const Placement::Timer timer = placement.time_worker();
    position = next_position(cursors[0].next, link->worker_starts(), cursors.size(), expected);
    return scan_resident(link->client(), index_, *codec_, requests_for(cursors, position),
                         urgency(), hints_);
  } catch (const ipc::ConnectionError& error) {
    placement.fall_back(error);
    return {};
  }
}

// Such rows have no bound. One that passes the conditions makes the operator raise its own error.
Batch Passes::rows_of_other_lengths(const Position& position, const SieveMaker* sieve) const {
  if (other_segments_.empty()) return {};
  std::optional<SiftedSlots> sifted;
  if (sieve != nullptr) sifted.emplace(index_, other_segments_, sieve->sieve(), SlotMask{});
  const SlotMask mask = sifted ? sifted->mask() : SlotMask{};
  Selector selector(position.from, position.wanted);
  uint64_t kept = 0;
  for (const Segment& segment : other_segments_) {
    const auto offer = [&](const StoredRows& stored) {
      if (sifted) sifted->drop_unlisted(stored);
      for (size_t row = 0; row < stored.rows.count; ++row) {
        const size_t slot = stored.first_slot + row;
        if (!stored.tids[row].used() || mask.leaves_out(slot)) continue;
        selector.offer(make_candidate(-INFINITY, static_cast<uint32_t>(slot)));
        ++kept;
      }
    };
    index_.read(segment, offer, mask);
  }
  Batch batch = selector.take();
  batch.kept = kept;
  return batch;
}

}  // namespace pgexact::index
