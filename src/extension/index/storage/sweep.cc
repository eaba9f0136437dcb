#include "extension/index/storage/sweep.h"

#include "extension/index/storage/pages.h"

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
      const size_t dims = find_code_page(meta, block, page) ? meta.segments[page.segment].dims : 0;
      sweep_page(block, dims);
    }
  }

 private:
  // `dims` is 0 where no code page can be.
  void sweep_page(uint32_t block, size_t dims) {
    const Locked locked(info_.index, block, BUFFER_LOCK_SHARE, info_.strategy);
    const format::Page page = locked.page();
    const bool codes = dims > 0 && page.tag().kind != Kind::list;
    tids_.clear();
    if (codes) {
      const format::Layout layout(dims);
      const Tid* tids = page.codes(layout).tids;
      tids_.assign(tids, tids + layout.rows);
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
    if (!dead_.empty()) free_places(block, codes ? dims : 0);
    stats_.num_index_tuples += static_cast<double>(live);
    stats_.tuples_removed += static_cast<double>(dead_.size());
    if (codes && live < tids_.size()) pg([&] { RecordFreeIndexPage(info_.index, block); });
  }

  void free_places(uint32_t block, size_t dims) {
    const Locked metapage(info_.index, format::meta_block, BUFFER_LOCK_EXCLUSIVE);
    const Locked locked(info_.index, block, BUFFER_LOCK_EXCLUSIVE, info_.strategy);
    Edit edit(info_.index, true);
    format::MetaBody& body = edit.change(metapage).meta_body();
    const format::Page page = edit.change(locked);
    if (dims == 0) {
      for (const size_t place : dead_) page.entries()[place] = {};
      body.meta.open_list = std::min(body.meta.open_list, block);
    } else {
      const std::unique_ptr<const Codec> codec = make_codec(body.meta.codec(dims));
      const format::Page::Codes codes = page.codes(format::Layout(dims));
      for (const size_t place : dead_) {
        codec->mark_free(codes.rows.from(place), 1);
        codes.tids[place] = {};
      }
      body.meta.rows -= dead_.size();
      count_change(body, page);
    }
    edit.commit();
    locked.release();
    metapage.release();
  }

  IndexVacuumInfo& info_;
  IndexBulkDeleteResult& stats_;
  IndexBulkDeleteCallback is_dead_;
  void* state_;
  std::vector<Tid> tids_;
  std::vector<size_t> dead_;
};

}  // namespace

void sweep(IndexVacuumInfo& info, IndexBulkDeleteResult& stats, IndexBulkDeleteCallback is_dead,
           void* state) {
  Sweep(info, stats, is_dead, state).run();
}

}  // namespace pgexact::index
