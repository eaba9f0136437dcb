#include "extension/index/storage/pages.h"

#include <cstring>

#include "extension/pg/brief_lock.h"

extern "C" {
#include <storage/lmgr.h>
}

namespace pgexact::index {
namespace {

static_assert(MAXALIGN(SizeOfPageHeaderData) == format::tag_offset);

std::string quoted_name(Relation index) {
  return std::string("\"") + RelationGetRelationName(index) + "\"";
}

Buffer pin(Relation index, uint32_t block, BufferAccessStrategy strategy) {
  return pg([&] { return ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_NORMAL, strategy); });
}

}  // namespace

void throw_damaged(Relation index, const format::DamagedPage& damage) {
  throw SqlError{
      ERRCODE_INDEX_CORRUPTED,
      "block " + std::to_string(damage.block) + " of index " + quoted_name(index) + " is damaged",
      damage.what(), "Please REINDEX it."};
}

ItemPointerData heap_tid(const Tid& tid, uint32_t found_in_block) {
  // Reading this block number would extend the table.
  if (tid.block_high == 0xffff && tid.block_low == 0xffff) {
    throw format::DamagedPage(found_in_block, "It points outside the table.");
  }
  return item_pointer(tid);
}

Locked::Locked(Relation index, uint32_t block, int mode, BufferAccessStrategy strategy)
    : Locked(pin(index, block, strategy), block, mode) {}

Locked::Locked(Buffer pinned, uint32_t block, int mode) : buffer_(pinned), block_(block) {
  pg([&] { LockBuffer(buffer_, mode); });
}

Locked Locked::metapage(Relation index, int mode, bool* waited) {
  const Buffer pinned = pin(index, format::meta_block, nullptr);
  const bool was_held = pg([&] { return lock_briefly_held(pinned, mode); });
  if (waited != nullptr) *waited = was_held;
  return {format::meta_block, pinned};
}

Locked Locked::unused(Relation index, uint32_t block) {
  const BlockNumber end = pg([&] { return RelationGetNumberOfBlocks(index); });
  if (end < block) throw format::DamagedPage(end, "It is missing from the file.");
  if (end == block) extend_to(index, block + 1);
  return cleared(index, block);
}

Locked Locked::cleared(Relation index, uint32_t block) {
  return {block, pg([&] {
            return ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, nullptr);
          })};
}

void extend_to(Relation index, uint32_t blocks) {
  pg([&] {
    LockRelationForExtension(index, ExclusiveLock);
    const BlockNumber end = RelationGetNumberOfBlocks(index);
    if (end < blocks) compat::add_zero_blocks(index, end, blocks - end);
    UnlockRelationForExtension(index, ExclusiveLock);
  });
}

void extend_ahead(Relation index, uint32_t blocks_in_use) {
  const uint32_t step = std::min(blocks_in_use / 32, 32U);
  const BlockNumber end = pg([&] { return RelationGetNumberOfBlocks(index); });
  if (end >= blocks_in_use + step) return;
  extend_to(index, end + step);
  for (uint32_t block = end; block < end + step; ++block) {
    const Buffer pinned = pin(index, block, nullptr);
    pg([&] { ReleaseBuffer(pinned); });
  }
}

format::MetaBody& checked_meta(Relation index, const Locked& metapage) {
  format::MetaBody& body = metapage.page().meta_body();
  if (body.meta.version == 0 || body.meta.version > format::newest_version) {
    throw SqlError{
        ERRCODE_FEATURE_NOT_SUPPORTED,
        "index " + quoted_name(index) + " has unknown format version " +
            std::to_string(body.meta.version),
        "This pgexact reads versions 1 to " + std::to_string(format::newest_version) + ".",
        "Upgrade pgexact, or REINDEX the index."};
  }
  format::check_meta(body.meta);
  return body;
}

format::Meta read_meta(Relation index) {
  const Locked page = Locked::metapage(index, BUFFER_LOCK_SHARE);
  const format::Meta meta = checked_meta(index, page).meta;
  page.release();
  return meta;
}

std::optional<double> free_share_of(Relation index, const format::Meta& meta, uint32_t block,
                                    BufferAccessStrategy strategy) {
  format::CodePageId id{};
  if (!find_code_page(meta, block, id)) return {};
  const std::unique_ptr<const Codec> codec = make_codec(meta.codec(meta.segments[id.segment].dims));
  const format::Layout layout = meta.layout(codec->spec().dims);
  const Locked locked(index, block, BUFFER_LOCK_SHARE, strategy);
  PGAlignedBlock copy;
  std::memcpy(copy.data, BufferGetPage(locked.buffer()), BLCKSZ);
  locked.release();
  const format::Page page(copy.data, block);
  if (page.tag().kind == format::Kind::list) return {};
  const format::Page::Codes codes = page.codes(layout);
  double free = 0;
  for (size_t place = 0; place < layout.rows; ++place) free += codes.is_free(place, *codec) ? 1 : 0;
  return free / static_cast<double>(layout.rows);
}

uint32_t read_list(Relation index, uint32_t block, format::Uncoded reason,
                   std::vector<ItemPointerData>& out) {
  check_interrupts();
  const Locked page(index, block, BUFFER_LOCK_SHARE);
  for (const format::ListEntry& entry : page.page().entries()) {
    if (entry.tid.used() && entry.reason == reason) out.push_back(heap_tid(entry.tid, block));
  }
  const uint32_t next = page.page().next_list_block();
  page.release();
  return next;
}

void set_filter_values(const format::Page& page, const format::Layout& layout, size_t row,
                       std::span<const uint64_t> values) {
  for (size_t i = 0; i < values.size(); ++i)
    page.filter_values()[i * layout.run_slots() + row] = values[i];
}

}  // namespace pgexact::index
