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

}  // namespace pgexact::compat
