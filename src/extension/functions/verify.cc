// pgexact_verify: checks an index against its table and against the worker's copy.
//
// It looks only at the rows of one snapshot. Their slots cannot change, so writers need not wait.
#include <algorithm>

#include "extension/functions/open_index.h"
#include "extension/index/search/resident_index.h"
#include "extension/index/storage/column.h"
#include "extension/index/storage/index_reader.h"
#include "extension/index/storage/tids.h"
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

// The stored coefficients must bound the stored codes' real error. They need not be the bits that
// this CPU would give, since another may round an element the other way.
bool describes(const Centre& centre, const Vector& vector, const RowCoefficients& stored,
               const int8_t* codes) {
  const RowCoefficients due = row_coefficients(
      centre.metric, Quantiser(centre, int8_limits).measure(vector, stored.scale, codes));
  const auto near = [](float x, float y, float room) { return x == y || std::abs(x - y) <= room; };
  return near(due.error, stored.error, 1e-4F * due.error + 1e-9F * due.scale) &&
         near(due.extent, stored.extent, 1e-3F * due.extent + 1e-18F * due.scale * due.scale) &&
         near(due.offset, stored.offset, 1e-6F * (std::abs(due.offset) + due.extent));
}

class Verification {
 public:
  explicit Verification(Relation index) : index_(index), meta_(read_meta(index)) {}

  ipc::Check read_pages() {
    for (size_t segment = 0; segment < meta_.segment_count; ++segment) {
      centres_.push_back(read_centre(index_, meta_, segment));
      read_units(index_, meta_, segment, {0, meta_.units(segment)}, [&](const Unit& unit) {
        for (size_t i = 0; i < unit.rows; ++i) {
          if (!unit.tids[i].used()) continue;
          entries_.push_back({number_of(heap_tid(unit.tids[i], unit.block)),
                              static_cast<uint32_t>(unit.first_slot + i)});
        }
      });
    }
    for (const format::Uncoded reason : {format::Uncoded::zero_vector, format::Uncoded::null}) {
      for (ListedTids listed(index_, meta_, reason); const auto tid = listed.next();) {
        entries_.push_back(
            {number_of(*tid), reason == format::Uncoded::null ? null_slot : zero_slot});
      }
    }
    std::ranges::sort(entries_, {}, &Entry::tid);
    return report("pages", 0, entries_.size(), "entries", reindex);
  }

  ipc::Check compare_table(Snapshot snapshot) {
    visible_.resize(meta_.slots());
    const auto on_row = [](Relation index, ItemPointer tid, Datum* values, bool* nulls,
                           bool /*alive*/, void* self) {
      index_entry(index, [&] {
        static_cast<Verification*>(self)->compare_row(*tid, {values[0], nulls[0]});
      });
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

  ipc::Check compare_copy() const try {
    const WorkerLink link(worker_info());
    const size_t dims = meta_.dims();
    if (!is_resident(link.client(), index_) || dims == 0) {
      return {"resident copy", Verdict::skipped, "the worker holds none"};
    }
    scan_resident(link.client(), index_, meta_, dims, {}, Urgency::evict_and_wait);
    size_t wrong = 0;
    size_t rows = 0;
    for (size_t segment = 0; segment < meta_.segment_count; ++segment) {
      if (meta_.segments[segment].dims == dims)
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

  void compare_row(const ItemPointerData& tid, NullableDatum value) {
    ++rows_;
    row_memory_.reset();
    const InContext for_row(row_memory_.get());
    const auto found = std::ranges::equal_range(entries_, number_of(tid), {}, &Entry::tid);
    if (found.size() != 1 || !holds(found[0].slot, value)) ++wrong_rows_;
  }

  bool holds(uint32_t slot, NullableDatum value) {
    if (value.isnull) return slot == null_slot;
    const Vector vector = read_vector(toast_.fetch(value.value), format_of(index_));
    if (meta_.metric == Metric::cosine && max_magnitude(vector) == 0) return slot == zero_slot;
    format::CodePageId id{};
    size_t row = 0;
    if (!find_slot(meta_, slot, id, row) || meta_.segments[id.segment].dims != vector.shape.dims) {
      return false;
    }
    visible_[slot] = true;
    bool same = false;
    read_units(index_, meta_, id.segment, {id.index, 1}, [&](const Unit& unit) {
      same = describes(centres_[id.segment], vector, unit.coefficients[row],
                       unit.codes + row * vector.shape.dims);
    });
    return same;
  }

  void compare_segment(ipc::Client& client, size_t segment, size_t& wrong, size_t& rows) const {
    const format::Layout layout(meta_.dims());
    const size_t step = std::max<size_t>(1, ipc::max_read_rows / layout.rows);
    for (size_t first = 0; first < meta_.units(segment); first += step) {
      const Range units{first, std::min(step, meta_.units(segment) - first)};
      const Range slots{meta_.segments[segment].first_slot + first * layout.rows,
                        units.count * layout.rows};
      const HeldRows copy = read_resident(client, index_, meta_, slots);
      read_units(index_, meta_, segment, units, [&](const Unit& unit) {
        for (size_t i = 0; i < unit.rows; ++i) {
          if (!visible_[unit.first_slot + i]) continue;
          const size_t at = unit.first_slot + i - slots.first;
          ++rows;
          if (!std::ranges::equal(ipc::bytes_of(copy.coefficients[at]),
                                  ipc::bytes_of(unit.coefficients[i])) ||
              !std::ranges::equal(ipc::bytes_of(copy.tids[at]), ipc::bytes_of(unit.tids[i])) ||
              !std::equal(unit.codes + i * layout.dims, unit.codes + (i + 1) * layout.dims,
                          &copy.codes[at * layout.dims])) {
            ++wrong;
          }
        }
      });
    }
  }

  Relation index_;
  std::string name_ = std::string(RelationGetRelationName(index_)) + ": ";
  format::Meta meta_;
  std::vector<Centre> centres_;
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
    add_check(result, verification.compare_copy());
    pg([&] { UnregisterSnapshot(snapshot); });
  });
  return 0;
}

}  // namespace pgexact::index
