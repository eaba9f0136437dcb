// PostgreSQL's base headers, and every difference between its versions.
//
// Include any other PostgreSQL header after this one, inside extern "C".
#pragma once

// PostgreSQL redefines printf, gettext and others as macros, so their users must come first.
#include <cstdio>
#include <locale>
#include <string>

extern "C" {
// clang-format off
#include <postgres.h>
// clang-format on
#include <access/genam.h>
#include <access/toast_internals.h>
#include <fmgr.h>
#include <miscadmin.h>
#include <utils/wait_event.h>
#if PG_VERSION_NUM >= 170000
#include <storage/procnumber.h>
#else
#include <storage/backendid.h>
#endif
#if PG_VERSION_NUM >= 160000
#include <varatt.h>
#endif
}

#if PG_VERSION_NUM < 150001
#error "pgexact needs PostgreSQL 15.1 or later"
#endif

namespace pgexact::compat {

// Below MaxBackends, and this process's alone while it lives.
inline size_t backend_number() {
#if PG_VERSION_NUM >= 170000
  return static_cast<size_t>(MyProcNumber);
#else
  return static_cast<size_t>(MyBackendId - 1);
#endif
}

// May raise an error.
inline uint32 worker_wait_event() {
#if PG_VERSION_NUM >= 170000
  static uint32 event = 0;
  if (event == 0) event = WaitEventExtensionNew("PgexactWorker");
  return event;
#else
  return PG_WAIT_EXTENSION;
#endif
}

// With one key. Fills in `snapshot`, which must outlive the scan. May raise an error.
inline IndexScanDesc begin_toast_scan(Relation table, Relation index, Snapshot snapshot) {
#if PG_VERSION_NUM >= 180000
  *snapshot = *get_toast_snapshot();
  return index_beginscan(table, index, snapshot, nullptr, 1, 0);
#else
  init_toast_snapshot(snapshot);
  return index_beginscan(table, index, snapshot, 1, 0);
#endif
}

}  // namespace pgexact::compat
