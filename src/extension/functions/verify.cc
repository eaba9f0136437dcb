// pgexact_verify: checks an index against its table and against the resident index.
//
// It looks only at the rows of one snapshot. Their slots cannot change, so writers need not wait.
#include <algorithm>

#include "extension/functions/open_index.h"
#include "extension/index/search/resident_index.h"
#include "extension/index/storage/column.h"
#include "extension/index/storage/index_reader.h"
#include "extension/monitor/checks.h"
#include "extension/offload/worker_link.h"
#include "extension/pg/toast_reader.h"

extern "C" {
#include <access/table.h>
#include <access/tableam.h>
#include <catalog/index.h>
#include <utils/guc.h>
#include <utils/snapmgr.h>
}

namespace pgexact::index {
namespace {

using ipc::Verdict;

constexpr uint32_t zero_slot = UINT32_MAX - 1;
constexpr uint32_t null_slot = UINT32_MAX;
constexpr const char* reindex = "Please REINDEX it.";

struct Entry {
  uint64_t tid;
  uint32_t slot;
};

class Verification {
 public:
  explicit Verification(Relation index) : index_(index), reader_(index) {}

  ipc::Check read_pages() {
    for (size_t number = 0; number < reader_.segment_count(); ++number) {
      centres_.push_back(reader_.centre(number));
      codecs_.push_back(make_codec(reader_.codec(reader_.segment(number).dims)));
    }
    for (const Segment& segment : reader_.segments()) {
      reader_.read(segment, [&](const StoredRows& stored) {
        for (size_t i = 0; i < stored.rows.count; ++i) {
          if (!stored.tids[i].used()) continue;
          entries_.push_back({number_of(heap_tid(stored.tids[i], stored.block)),
                              static_cast<uint32_t>(stored.first_slot + i)});
        }
      });
    }
    for (const Uncoded reason : {Uncoded::zero_vector, Uncoded::null}) {
      for (UncodedRows listed(reader_, reason); const auto tid = listed.next();) {
        entries_.push_back({number_of(*tid), reason == Uncoded::null ? null_slot : zero_slot});
      }
    }
    std::ranges::sort(entries_, {}, &Entry::tid);
    return report("pages", 0, entries_.size(), "entries", reindex);
  }

  ipc::Check compare_table(Snapshot snapshot) {
    visible_.resize(reader_.slots());
    const auto on_row = [](Relation index, ItemPointer tid, Datum* values, bool* nulls,
                           bool /*alive*/, void* self) {
      index_entry(index,
                  [&] { static_cast<Verification*>(self)->compare_row(*tid, values, nulls); });
    };
    pg([&] {
      Relation table = table_open(index_->rd_index->indrelid, NoLock);
      // The index's expressions run as its owner, as they do in a build.
      Oid user = InvalidOid;
      int security = 0;
      GetUserIdAndSecContext(&user, &security);
      SetUserIdAndSecContext(table->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
      const int settings = NewGUCNestLevel();
      compat::restrict_search_path();
      IndexInfo* info = BuildIndexInfo(index_);
      info->ii_Concurrent = true;  // which makes the scan go by its snapshot
      TableScanDesc scan = table_beginscan_strat(table, snapshot, 0, nullptr, true, true);
      table_index_build_scan(table, index_, info, true, false, on_row, this, scan);
      AtEOXact_GUC(false, settings);
      SetUserIdAndSecContext(user, security);
      table_close(table, NoLock);
    });
    toast_.close();
    return report("table", wrong_rows_, rows_, "rows", reindex);
  }

  ipc::Check compare_resident() const try {
    const WorkerLink link(worker_info());
    if (!is_resident(link.client(), index_) || reader_.dims() == 0) {
      return {"resident copy", Verdict::skipped, "the worker holds none"};
    }
    size_t wrong = 0;
    size_t rows = 0;
    for (const Segment& segment : reader_.segments()) {
      scan_resident(link.client(), reader_, *codecs_[segment.number], {}, Urgency::evict_and_wait);
      compare_segment(link.client(), segment, wrong, rows);
    }
    return report("resident copy", wrong, rows, "rows", "Call pgexact_evict, and test the device.");
  } catch (const ipc::ConnectionError& error) {
    return {"resident copy", Verdict::skipped, error.what()};
  }

 private:
  ipc::Check report(const char* check, size_t wrong, size_t count, const char* things,
                    const char* hint) const {
    const std::string counted = std::to_string(count) + " " + things;
    if (wrong == 0) return {check, Verdict::ok, name_ + counted};
    return {check, Verdict::failed, name_ + std::to_string(wrong) + " of " + counted + " differ",
            hint};
  }

  void compare_row(const ItemPointerData& tid, const Datum* values, const bool* nulls) {
    ++rows_;
    row_memory_.reset();
    const InContext for_row(row_memory_.get());
    const auto found = std::ranges::equal_range(entries_, number_of(tid), {}, &Entry::tid);
    if (found.size() != 1 || !holds(found[0].slot, columns_.row_of(values, nulls))) ++wrong_rows_;
  }

  bool holds(uint32_t slot, const IndexedRow& row) {
    if (!row.vector) return slot == null_slot;
    const auto [vectors, is_zero] =
        read_vectors(toast_.fetch(*row.vector), columns_.format, reader_.metric());
    if (is_zero) return slot == zero_slot;
    const std::optional<Segment> segment = reader_.segment_of(slot);
    if (!segment || segment->dims != vectors.shape.dims) return false;
    const Codec& codec = *codecs_[segment->number];
    const Range slots{slot, codec.slots_for(vectors)};
    if (slots.end() > segment->slots.end()) return false;
    std::fill_n(visible_.begin() + slot, slots.count, true);
    const EncodedBuffer gathered(codec.row_size(), slots.count);
    size_t count = 0;
    reader_.read({segment->number, segment->dims, slots}, [&](const StoredRows& stored) {
      gathered.space().from(std::exchange(count, count + stored.rows.count)).store(stored.rows);
    });
    const bool same = count == slots.count &&
                      codec.describes(centres_[segment->number], gathered.rows(), vectors);
    const std::vector<uint64_t> values =
        values_of(reader_, {segment->number, segment->dims, {slot, 1}});
    // An older format may have a hash in place of container_value.
    const auto agree = [](uint64_t stored, uint64_t own) {
      return stored == own || own == container_value;
    };
    return same && std::equal(values.begin(), values.end() - 1, row.filter_values.begin(), agree);
  }

  void compare_segment(ipc::Client& client, const Segment& segment, size_t& wrong,
                       size_t& rows) const {
    const Codec& codec = *codecs_[segment.number];
    const size_t step = std::min<size_t>(1024, ipc::input_bytes / 2 / codec.row_size().total());
    for (size_t first = segment.slots.first; first < segment.slots.end(); first += step) {
      const Range slots = Range{first, step}.within(segment.slots);
      const ipc::RowArea resident = read_resident(client, reader_, codec, slots);
      std::vector<uint64_t> values = values_of(reader_, {segment.number, segment.dims, slots});
      reader_.read({segment.number, segment.dims, slots}, [&](const StoredRows& stored) {
        for (size_t i = 0; i < stored.rows.count; ++i) {
          if (!visible_[stored.first_slot + i]) continue;
          const size_t at = stored.first_slot + i - first;
          ++rows;
          const auto own = std::span(values).subspan(at * resident.columns, resident.columns);
          own.back() = value_of(stored.tids[i]);
          if (!std::ranges::equal(resident.values_of({at, 1}), own) ||
              resident.rows.from(at).rows(1) != stored.rows.slice({i, 1})) {
            ++wrong;
          }
        }
      });
    }
  }

  Relation index_;
  std::string name_ = std::string(RelationGetRelationName(index_)) + ": ";
  IndexReader reader_;
  Columns columns_ = columns_of(index_);
  // By segment.
  std::vector<Centre> centres_;
  std::vector<std::unique_ptr<const Codec>> codecs_;

  std::vector<Entry> entries_;  // by TID
  std::vector<bool> visible_;   // by slot
  OwnedContext row_memory_;
  ToastReader toast_;
  size_t rows_ = 0;
  size_t wrong_rows_ = 0;
};

// An index may lack rows that only a snapshot older than its build can see.
void require_usable_by(Snapshot snapshot, Relation index) {
  if (index->rd_index->indcheckxmin &&
      !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
                             snapshot->xmin)) {
    throw SqlError{ERRCODE_T_R_SERIALIZATION_FAILURE, std::string("index \"") +
                                                          RelationGetRelationName(index) +
                                                          "\" is too new for this snapshot"};
  }
}

}  // namespace

PGEXACT_FUNCTION(verify) {
  ResultSet result(fcinfo);
  for_each_owned_index(PG_GETARG_OID(0), [&](Relation index) {
    require_readable(index, "verify");
    Snapshot snapshot = pg([] { return RegisterSnapshot(GetTransactionSnapshot()); });
    require_usable_by(snapshot, index);
    Verification verification(index);
    add_check(result, verification.read_pages());
    add_check(result, verification.compare_table(snapshot));
    add_check(result, verification.compare_resident());
    pg([&] { UnregisterSnapshot(snapshot); });
  });
  return 0;
}

}  // namespace pgexact::index
