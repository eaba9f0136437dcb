#include "extension/index/storage/sweep.h"

#include "extension/index/storage/edit.h"
#include "format/empty_zones.h"

extern "C" {
#include <storage/indexfsm.h>
}

namespace pgexact::index {
namespace {

using format::Kind;

class Sweep {
 public:
  Sweep(IndexVacuumInfo& info, IndexBulkDeleteResult& stats, IndexBulkDeleteCallback is_dead,
        void* state)
      : info_(info), stats_(stats), is_dead_(is_dead), state_(state) {}

  // Rows added after this starts are not dead, nor does a concurrent build need to hear of them.
  void run() {
    const format::Meta meta = read_meta(info_.index);
    stats_.num_index_tuples = 0;
    for (uint32_t block = 1; block < meta.blocks; ++block) {
      pg(compat::vacuum_delay);
      format::CodePageId page{};
      sweep_page(meta, block,
                 find_code_page(meta, block, page) ? std::optional(page) : std::nullopt);
    }
  }

 private:
  // `id` is empty where no code page can be.
  void sweep_page(const format::Meta& meta, uint32_t block, std::optional<format::CodePageId> id) {
    const Locked locked(info_.index, block, BUFFER_LOCK_SHARE, info_.strategy);
    const format::Page page = locked.page();
    const bool codes = id && page.tag().kind != Kind::list;
    tids_.clear();
    bool has_room = false;
    if (codes) {
      const format::Layout layout = meta.layout(meta.segments[id->segment].dims);
      const format::Page::Codes slots = page.codes(layout);
      tids_.assign(slots.tids, slots.tids + layout.rows);
      const Codec& codec = codec_for(meta, id->segment);
      for (size_t i = 0; i < layout.rows && !has_room; ++i) has_room = slots.is_free(i, codec);
    } else if (page.tag().kind == Kind::list) {
      for (const format::ListEntry& entry : page.entries()) tids_.push_back(entry.tid);
    }
    locked.release();

    // Only VACUUM frees a slot or a list entry, so the dead rows are still there for free_places().
    dead_.clear();
    size_t live = 0;
    for (size_t place = 0; place < tids_.size(); ++place) {
      if (!tids_[place].used()) continue;
      ItemPointerData tid = heap_tid(tids_[place], block);
      if (pg([&] { return is_dead_(&tid, state_); })) {
        dead_.push_back(place);
      } else {
        ++live;
      }
    }
    if (!dead_.empty()) free_places(block, codes ? id : std::nullopt);
    stats_.num_index_tuples += static_cast<double>(live);
    stats_.tuples_removed += static_cast<double>(dead_.size());
    if (codes && (has_room || !dead_.empty())) pg([&] { RecordFreeIndexPage(info_.index, block); });
  }

  void free_places(uint32_t block, std::optional<format::CodePageId> id) {
    const Locked metapage(info_.index, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
    if (id) free_later_pages(metapage, *id);
    const Locked locked(info_.index, block, BUFFER_LOCK_EXCLUSIVE, info_.strategy);
    Edit edit(info_.index);
    format::MetaBody& body = edit.change(metapage).meta_body();
    const format::Page page = edit.change(locked);
    std::optional<Locked> filters;
    if (!id) {
      for (const size_t place : dead_) page.entries()[place] = {};
      body.meta.open_list = std::min(body.meta.open_list, block);
    } else {
      const Codec& codec = codec_for(body.meta, id->segment);
      const format::Page::Codes codes = page.codes(body.meta.layout(codec.spec().dims));
      for (const size_t place : dead_) {
        const EncodedRows after = codes.rows.from(place + 1).rows(tids_.size() - place - 1);
        codec.mark_free(codes.rows.from(place), 1 + codec.later_slots(after));
        codes.tids[place] = {};
      }
      body.meta.rows -= dead_.size();
      count_change(body, page);
      if (body.meta.filter_columns > 0) filters = clear_filter_values(edit, body.meta, *id);
    }
    edit.commit();
    if (filters) filters->release();
    locked.release();
    metapage.release();
  }

  // Frees the later pages' slots of the page's last row, if it is dead. They go from the last to
  // the first, so that after a crash whatever is left still follows the row's TID.
  void free_later_pages(const Locked& metapage, format::CodePageId id) {
    const format::Meta& meta = metapage.page().meta_body().meta;
    const Codec& codec = codec_for(meta, id.segment);
    if (!codec.spec().spans_slots()) return;
    const format::Layout layout = meta.layout(codec.spec().dims);
    const auto block_at = [&](size_t i) { return block_of(meta, {id.segment, id.index + i}); };
    const auto later_slots = [&](size_t i, size_t first) -> size_t {
      if (id.index + i == meta.code_pages(id.segment)) return 0;
      const Locked locked(info_.index, block_at(i), BUFFER_LOCK_SHARE, info_.strategy);
      const format::Page page = locked.page();
      const size_t count =
          page.tag().kind == Kind::list
              ? 0
              : codec.later_slots(page.codes(layout).rows.from(first).rows(layout.rows - first));
      locked.release();
      return count;
    };
    const size_t after = dead_.back() + 1;
    if (after + later_slots(0, after) < layout.rows) return;
    std::vector<size_t> counts{later_slots(1, 0)};
    while (counts.back() == layout.rows) counts.push_back(later_slots(counts.size() + 1, 0));
    for (; !counts.empty(); counts.pop_back()) {
      if (counts.back() == 0) continue;
      const Locked locked(info_.index, block_at(counts.size()), BUFFER_LOCK_EXCLUSIVE,
                          info_.strategy);
      Edit edit(info_.index);
      format::MetaBody& body = edit.change(metapage).meta_body();
      const format::Page page = edit.change(locked);
      codec.mark_free(page.codes(layout).rows, counts.back());
      count_change(body, page);
      edit.commit();
      locked.release();
    }
  }

  const Codec& codec_for(const format::Meta& meta, size_t segment) {
    const CodecSpec spec = meta.codec(meta.segments[segment].dims);
    if (codec_ == nullptr || codec_->spec() != spec) codec_ = make_codec(spec);
    return *codec_;
  }

  Locked clear_filter_values(Edit& edit, const format::Meta& meta, format::CodePageId id) const {
    const format::FilterPlace start = filter_place(meta, id);
    const Locked locked(info_.index, start.block, BUFFER_LOCK_EXCLUSIVE);
    const format::Page page = edit.change(locked);
    const std::vector<uint64_t> none(meta.filter_columns, no_value);
    for (const size_t place : dead_) {
      set_filter_values(page, meta.layout(meta.segments[id.segment].dims), start.row + place, none);
    }
    return locked;
  }

  IndexVacuumInfo& info_;
  IndexBulkDeleteResult& stats_;
  IndexBulkDeleteCallback is_dead_;
  void* state_;
  std::unique_ptr<const Codec> codec_;
  std::vector<Tid> tids_;
  std::vector<size_t> dead_;
};

bool has_rows(const IndexVacuumInfo& info, const format::Meta& meta, Range blocks) {
  for (auto block = static_cast<uint32_t>(blocks.first); block < blocks.end(); ++block) {
    pg(compat::vacuum_delay);
    if (free_share_of(info.index, meta, block, info.strategy).value_or(1) < 1) return true;
  }
  return false;
}

}  // namespace

void sweep(IndexVacuumInfo& info, IndexBulkDeleteResult& stats, IndexBulkDeleteCallback is_dead,
           void* state) {
  Sweep(info, stats, is_dead, state).run();
}

// Writers go on while the pages are read, so a zone is marked only if it has not changed since.
void mark_empty_zones(const IndexVacuumInfo& info) {
  const Locked shared = Locked::metapage(info.index, BUFFER_LOCK_SHARE);
  const format::MetaBody seen = checked_meta(info.index, shared);
  shared.release();
  if (!can_mark_zones(seen)) return;
  std::vector<size_t> empty;
  for (size_t zone = 0; zone < format::zone_count; ++zone) {
    const Range blocks = blocks_of_zone(seen, zone);
    if (blocks.count > 0 && !seen.empty_zones.has(zone) && !has_rows(info, seen.meta, blocks))
      empty.push_back(zone);
  }
  if (empty.empty()) return;
  const Locked metapage = Locked::metapage(info.index, BUFFER_LOCK_EXCLUSIVE);
  Edit edit(info.index);
  format::MetaBody& body = edit.change(metapage).meta_body();
  for (const size_t zone : empty) {
    if (body.zone_bits == seen.zone_bits && body.zones[zone] == seen.zones[zone])
      body.empty_zones.set(zone, true);
  }
  edit.commit();
  metapage.release();
}

}  // namespace pgexact::index
