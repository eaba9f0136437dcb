#include "extension/index/storage/writers.h"

#include "extension/index/storage/column.h"

extern "C" {
#include <access/xloginsert.h>
}

namespace pgexact::index {
namespace {

format::Meta empty_meta(const Columns& columns) {
  format::Meta meta{};
  meta.version = format::version_for(columns.codec.kind, columns.filter_count);
  meta.filter_columns = static_cast<uint32_t>(columns.filter_count);
  meta.metric = columns.codec.metric;
  if (meta.version >= 4) meta.kind = columns.codec.kind;
  meta.precision = columns.codec.precision;
  meta.blocks = 1;
  if (!pg_strong_random(&meta.build_id, sizeof meta.build_id)) {
    throw SqlError{ERRCODE_INTERNAL_ERROR, "could not generate a random number"};
  }
  return meta;
}

void write_metapage(Relation index, ForkNumber fork) {
  const format::Meta meta = empty_meta(columns_of(index));
  const Locked locked(
      pg([&] { return ReadBufferExtended(index, fork, P_NEW, RBM_NORMAL, nullptr); }),
      format::meta_block, BUFFER_LOCK_EXCLUSIVE);
  clear_page(BufferGetPage(locked.buffer()));
  locked.page().initialise(format::Kind::meta);
  locked.page().meta_body().meta = meta;
  pg([&] {
    START_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
    MarkBufferDirty(locked.buffer());
    if (fork == INIT_FORKNUM) log_newpage_buffer(locked.buffer(), true);
    END_CRIT_SECTION();  // NOLINT(clang-diagnostic-deprecated-volatile)
  });
  locked.release();
}

}  // namespace

BulkBuilder::BulkBuilder(Relation index, Relation table)
    : index_(index),
      ring_(pg([] { return GetAccessStrategy(BAS_BULKWRITE); })),
      writer_(index, table, ring_) {
  if (pg([&] { return RelationGetNumberOfBlocks(index); }) != 0) {
    throw SqlError{ERRCODE_INTERNAL_ERROR, "index already contains data"};
  }
  write_metapage(index, MAIN_FORKNUM);
}

void BulkBuilder::finish() {
  pg([&] {
    FreeAccessStrategy(ring_);
    if (RelationNeedsWAL(index_)) {
      log_newpage_range(index_, MAIN_FORKNUM, 0, RelationGetNumberOfBlocks(index_), true);
    }
  });
}

void BulkBuilder::write_init_fork(Relation index) { write_metapage(index, INIT_FORKNUM); }

}  // namespace pgexact::index
