#include "device/short/cell_codes.h"

#include "codec/cells/cell_pass.h"
#include "codec/int8/int8_codec.h"

namespace pgexact {
namespace {

// Unordered rows get a run once they are one slot in so many, within these limits. A pass reads
// each of them in full, which takes as long as screening ten rows or more.
constexpr size_t slots_per_unordered = 1024;
constexpr size_t least_unordered = 64;
constexpr size_t most_unordered = 1024;
// The codes count as complete with more, since writes may never pause.
constexpr size_t slots_per_unordered_when_complete = 64;

// A run is merged into a new one that has at least this many times its rows besides. So a row is
// encoded again each time that its run has grown fourfold.
constexpr size_t merge_ratio = 3;
// A run is made anew once one of its rows in so many is stale.
constexpr size_t rows_per_stale = 4;
// This limits the memory that a run and its replacement take together.
constexpr size_t most_run_rows = size_t{1} << 22;

// A pass that has yielded its turn keeps the sets that it began with, so those are copied first.
SlotSet& to_change(CurrentRun& current) {
  if (current.slots.use_count() > 1) current.slots = std::make_shared<SlotSet>(*current.slots);
  return *current.slots;
}

bool is_too_stale(const CurrentRun& current) {
  return current.stale_rows() > current.run->rows / rows_per_stale;
}

}  // namespace

size_t CellCodes::bytes() const {
  size_t bytes = 0;
  for (const CurrentRun& current : runs_) bytes += current.run->memory.bytes();
  return bytes;
}

void CellCodes::grow(size_t slots) {
  unordered_.grow(slots);
  slots_ = slots;
}

void CellCodes::add_blocks(std::span<const uint32_t> numbers) {
  for (const size_t number : numbers) {
    for (size_t lane = 0; lane < block_lanes; ++lane)
      unordered_.insert(number * block_lanes + lane);
  }
  unordered_list_ = nullptr;
}

// A backend uploads whole pages, so most of the rows that it writes are as they were.
void CellCodes::note_write(std::span<const uint32_t> slots, const EncodedRows& rows) {
  const EncodedRows stored = host_.rows();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (stored.slice({slots[i], 1}) != rows.slice({i, 1}))
      unorder(slots[i], !(coefficients_of(rows)[i].scale < 0));
  }
}

void CellCodes::note_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) {
  const ValueTable stored = host_.values();
  for (size_t i = 0; i < slots.size(); ++i) {
    // The last column is the TID, by which no run is ordered.
    for (size_t column = 0; column + 1 < stored.columns; ++column) {
      if (stored.at(slots[i], column) != values[i * stored.columns + column])
        unorder(slots[i], !(coefficients_of(host_.rows())[slots[i]].scale < 0));
    }
  }
}

void CellCodes::unorder(uint32_t slot, bool has_row) {
  for (CurrentRun& current : runs_) {
    if (current.slots->contains(slot)) to_change(current).erase(slot);
  }
  if (build_) build_->slots.erase(slot);
  has_row ? unordered_.insert(slot) : unordered_.erase(slot);
  unordered_list_ = nullptr;
}

bool CellCodes::has_many_unordered() const {
  return unordered_.size() >
         std::clamp(slots_ / slots_per_unordered, least_unordered, most_unordered);
}

bool CellCodes::is_outdated(const CurrentRun& current) const {
  const Range slots = current.run->slots;
  return is_too_stale(current) || current.run->tenant_column != keys_.tenant_column() ||
         keys_.zone_of(slots.first).end() < slots.end();
}

bool CellCodes::has_work() const {
  return build_ || has_many_unordered() ||
         std::ranges::any_of(runs_, [&](const CurrentRun& one) { return is_outdated(one); });
}

bool CellCodes::is_complete() const {
  return !has_many_unordered() || unordered_.size() <= slots_ / slots_per_unordered_when_complete;
}

// The zone that has the most unordered rows.
Range CellCodes::fullest_zone() const {
  std::vector<Range> zones{keys_.zone_of(0)};
  for (const size_t boundary : keys_.boundaries()) zones.push_back(keys_.zone_of(boundary));
  return std::ranges::max(zones, {}, [&](Range zone) { return unordered_.count_in(zone); });
}

// Adds the smallest runs of the zone, as far as the largest one that is worth merging.
void CellCodes::add_small_runs(Range zone, size_t most_rows, SlotSet& chosen) const {
  std::vector<const SlotSet*> runs;
  for (const CurrentRun& current : runs_) {
    if (current.run->slots.within(zone).count == current.run->slots.count)
      runs.push_back(current.slots.get());
  }
  std::ranges::sort(runs, {}, &SlotSet::size);
  size_t merged = 0;
  for (size_t i = 0, rows = chosen.size(); i < runs.size(); rows += runs[i++]->size()) {
    if (runs[i]->size() * merge_ratio <= rows && rows + runs[i]->size() <= most_rows)
      merged = i + 1;
  }
  for (const SlotSet* slots : std::span(runs).first(merged)) chosen.insert(*slots, zone);
}

// Unordered rows come first if they would spoil the passes, and outdated runs otherwise. False if
// there is no room for either.
bool CellCodes::begin_build(size_t most_rows) {
  const auto outdated = std::ranges::find_if(runs_, [&](const CurrentRun& one) {
    return is_outdated(one) && one.slots->size() <= most_rows;
  });
  const bool replaces = outdated != runs_.end() && is_complete();
  if (!replaces && (!has_many_unordered() || most_rows < least_unordered)) return false;

  const Range zone = replaces ? keys_.zone_of(outdated->slots->span().first) : fullest_zone();
  SlotSet chosen(zone.within({0, slots_}));
  if (replaces) chosen.insert(*outdated->slots, zone);
  if (chosen.size() + unordered_.count_in(zone) <= most_rows || !replaces)
    chosen.insert(unordered_, zone);
  if (!replaces) add_small_runs(zone, most_rows, chosen);

  const Range span = chosen.span(most_rows);
  SlotSet slots(span);
  slots.insert(chosen, span);
  build_ = {std::make_shared<RunBuilder>(coder_, slots, keys_.tenant_column(), memory_),
            keys_.tenant_column(), std::move(slots)};
  return true;
}

std::function<void()> CellCodes::begin_step(size_t room, ThreadPool& pool) {
  // A run that would be outdated as soon as it is complete is not worth completing.
  if (build_ && build_->tenant_column != keys_.tenant_column()) build_.reset();
  if (!build_ &&
      !begin_build(std::min(most_run_rows, RunBuilder::most_slots(*coder_, slots_, room)))) {
    // With no room for its replacement, a stale run gives its memory back first.
    const auto stale = std::ranges::find_if(runs_, is_too_stale);
    if (stale == runs_.end()) return nullptr;
    unordered_.insert(*stale->slots, stale->run->slots);
    unordered_list_ = nullptr;
    runs_.erase(stale);
    return [] {};
  }
  return build_->builder->next_step(
      part_, [&](uint32_t slot) { unorder(slot, false); }, pool);
}

void CellCodes::end_step() {
  if (build_ && build_->builder->is_done()) {
    const auto slots = std::make_shared<SlotSet>(std::move(build_->slots));
    for (CurrentRun& current : runs_) to_change(current).erase(*slots);
    unordered_.erase(*slots);
    unordered_list_ = nullptr;
    if (build_->builder->run()) runs_.push_back({build_->builder->run(), slots});
    recall_.note_new_cells(slots->size(), slots_);
    build_.reset();
  }
  std::erase_if(runs_, [](const CurrentRun& current) { return current.slots->size() == 0; });
}

double CellCodes::looseness(std::span<const uint16_t> /*used*/) const {
  double sum = 0;
  size_t rows = 0;
  for (const CurrentRun& current : runs_) {
    sum += current.run->looseness * static_cast<double>(current.slots->size()) /
           static_cast<double>(current.run->rows);
    rows += current.slots->size();
  }
  return sum / static_cast<double>(std::max<size_t>(rows, 1));
}

std::shared_ptr<const std::vector<uint32_t>> CellCodes::listed_unordered() {
  const std::lock_guard lock(listing_);
  if (!unordered_list_)
    unordered_list_ = std::make_shared<std::vector<uint32_t>>(unordered_.list());
  return unordered_list_;
}

bool CellCodes::is_brief(const ScanRequest& request) {
  return is_brief_pass({*coder_, host_.rows(), host_.values(), runs_, *listed_unordered(), recall_},
                       request);
}

ShortBatches CellCodes::scan(std::span<const ScanRequest> requests) {
  // These copies stay as they are while the pass yields its turn.
  const std::vector<CurrentRun> runs = runs_;
  const std::shared_ptr<const std::vector<uint32_t>> unordered = listed_unordered();
  const OrderedRows index{*coder_, host_.rows(), host_.values(), runs, *unordered, recall_};
  const Scan in_full = [&](std::span<const ScanRequest> some) { return part_.scan(some); };
  std::vector<Batch> batches = host_.scan_scattered(
      requests, [&](const ScanRequest& request) { return runs_sieve(index, request); },
      [&](std::span<const ScanRequest> some) { return scan_cells(index, some, in_full, pool_); });
  return {std::make_move_iterator(batches.begin()), std::make_move_iterator(batches.end())};
}

}  // namespace pgexact
