#include "extension/pg/toast_reader.h"

#include <cstring>

extern "C" {
#include <access/detoast.h>
#include <access/table.h>
#include <access/tableam.h>
#include <access/toast_internals.h>
#include <utils/fmgroids.h>
#include <utils/rel.h>
}

namespace pgexact {
namespace {

// Writers take OIDs for other things too, so the next value may be a few numbers on.
constexpr Oid likely_gap = 4;

}  // namespace

Datum ToastReader::fetch(Datum value) {
  auto* stored = reinterpret_cast<varlena*>(DatumGetPointer(value));
  if (!VARATT_IS_EXTERNAL_ONDISK(stored)) return value;
  return pg([&] {
    varatt_external pointer{};
    VARATT_EXTERNAL_GET_POINTER(pointer, stored);
    if (!open(pointer.va_toastrelid)) return value;
    const size_t bytes = VARATT_EXTERNAL_GET_EXTSIZE(pointer);
    auto* whole = static_cast<varlena*>(palloc(bytes + VARHDRSZ));
    if (bytes + VARHDRSZ < static_cast<size_t>(pointer.va_rawsize)) {
      SET_VARSIZE_COMPRESSED(whole, bytes + VARHDRSZ);
    } else {
      SET_VARSIZE(whole, bytes + VARHDRSZ);
    }
    const Oid wanted = pointer.va_valueid;
    const bool near = wanted - std::exchange(last_value_, wanted) - 1 < likely_gap;
    if (!near || !reads_on_ || !read_chunks(wanted, VARDATA(whole), bytes)) {
      seek(wanted, near);
      // Whatever is amiss, the caller's own detoasting will find it and say so.
      if (!read_chunks(wanted, VARDATA(whole), bytes)) return value;
    }
    return PointerGetDatum(whole);
  });
}

void ToastReader::close() {
  if (table_ == nullptr) return;
  pg([&] {
    index_endscan(scan_);
    ExecDropSingleTupleTableSlot(slot_);
    index_close(index_, AccessShareLock);
    table_close(std::exchange(table_, nullptr), AccessShareLock);
    pfree(snapshot_);
  });
  reads_on_ = false;
}

bool ToastReader::open(Oid table) {
  if (table_ != nullptr && RelationGetRelid(table_) == table) return true;
  close();
  Relation opened = table_open(table, AccessShareLock);
  if (opened->rd_tableam != GetHeapamTableAmRoutine()) {
    table_close(opened, AccessShareLock);
    return false;
  }
  MemoryContext previous = MemoryContextSwitchTo(lasting_);
  table_ = opened;
  index_ = index_open(toast_get_valid_index(table, AccessShareLock), AccessShareLock);
  slot_ = table_slot_create(table_, nullptr);
  snapshot_ = static_cast<SnapshotData*>(palloc(sizeof(SnapshotData)));
  scan_ = compat::begin_toast_scan(table_, index_, snapshot_);
  MemoryContextSwitchTo(previous);
  return true;
}

// With `read_on`, the scan continues into later values. That reads the rest of an index page at
// once, which pays only for a run of values.
void ToastReader::seek(Oid value, bool read_on) {
  reads_on_ = read_on;
  MemoryContext previous = MemoryContextSwitchTo(lasting_);
  ScanKeyData key;
  ScanKeyInit(&key, 1, read_on ? BTGreaterEqualStrategyNumber : BTEqualStrategyNumber,
              read_on ? F_OIDGE : F_OIDEQ, ObjectIdGetDatum(value));
  index_rescan(scan_, &key, 1, nullptr, 0);
  MemoryContextSwitchTo(previous);
}

bool ToastReader::read_chunks(Oid value, char* out, size_t bytes) {
  for (int32 sequence = 0; bytes > 0; ++sequence) {
    MemoryContext previous = MemoryContextSwitchTo(lasting_);
    const bool found = index_getnext_slot(scan_, ForwardScanDirection, slot_);
    MemoryContextSwitchTo(previous);
    if (!found) return false;
    slot_getallattrs(slot_);
    const Datum* columns = slot_->tts_values;
    if (DatumGetObjectId(columns[0]) != value || DatumGetInt32(columns[1]) != sequence ||
        slot_->tts_isnull[2]) {
      return false;
    }
    const auto* chunk = reinterpret_cast<const varlena*>(DatumGetPointer(columns[2]));
    if (VARATT_IS_EXTERNAL(chunk) || VARATT_IS_COMPRESSED(chunk)) return false;
    const size_t size = VARSIZE_ANY_EXHDR(chunk);
    if (size > bytes) return false;
    std::memcpy(out, VARDATA_ANY(chunk), size);
    out += size;
    bytes -= size;
  }
  return true;
}

}  // namespace pgexact
