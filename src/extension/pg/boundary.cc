#include "extension/pg/boundary.h"

#include <exception>
#include <new>

extern "C" {
#include <utils/memutils.h>
}

namespace pgexact {
namespace {

struct PostgresError {
  ErrorData* data;
};

// Outlives every frame that unwinds, and goes away with the (sub)transaction that aborts.
MemoryContext error_context() {
  return CurTransactionContext != nullptr ? CurTransactionContext : TopMemoryContext;
}

// An error of our own on its way to ereport. One is enough, since a backend has one thread and
// nothing runs between filling and raising it. It is static so that it works without free memory.
struct {
  int sqlstate;
  char message[1024];
  char detail[1024];
  char hint[512];
} pending;

void set_pending(int sqlstate, const char* message, const char* detail, const char* hint) {
  pending.sqlstate = sqlstate;
  strlcpy(pending.message, message, sizeof pending.message);
  strlcpy(pending.detail, detail, sizeof pending.detail);
  strlcpy(pending.hint, hint, sizeof pending.hint);
}

}  // namespace

// PG_TRY, spelled out so that an exception from `function` also restores the stacks.
void boundary::call_postgres(void (*function)(void*), void* argument) {
  struct Restore {
    sigjmp_buf* handler = PG_exception_stack;
    ErrorContextCallback* callbacks = error_context_stack;
    ~Restore() { PG_exception_stack = handler; }
  } const restore;
  MemoryContext context = CurrentMemoryContext;
  sigjmp_buf jump;
  if (sigsetjmp(jump, 0) == 0) {
    PG_exception_stack = &jump;
    function(argument);
    return;
  }
  PG_exception_stack = restore.handler;
  error_context_stack = restore.callbacks;
  MemoryContextSwitchTo(error_context());
  ErrorData* data = CopyErrorData();
  FlushErrorState();
  MemoryContextSwitchTo(context);
  throw PostgresError{data};
}

bool boundary::call_catching(void (*function)(void*), void* argument) try {
  call_postgres(function, argument);
  return true;
} catch (const PostgresError& error) {
  const int kind = ERRCODE_TO_CATEGORY(error.data->sqlerrcode);
  const bool of_input = kind == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
                        kind == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
                        kind == ERRCODE_FEATURE_NOT_SUPPORTED;
  if (kind != ERRCODE_DATA_EXCEPTION && !of_input) throw;
  FreeErrorData(error.data);
  return false;
}

ErrorData* boundary::capture_exception() noexcept {
  try {
    throw;
  } catch (const PostgresError& error) {
    return error.data;
  } catch (const SqlError& error) {
    set_pending(error.sqlstate, error.message.c_str(), error.detail.c_str(), error.hint.c_str());
  } catch (const std::bad_alloc&) {
    set_pending(ERRCODE_OUT_OF_MEMORY, "out of memory", "", "");
  } catch (const std::exception& error) {
    set_pending(ERRCODE_INTERNAL_ERROR, error.what(), "", "");
  } catch (...) {
    set_pending(ERRCODE_INTERNAL_ERROR, "unknown C++ exception", "", "");
  }
  return nullptr;
}

void boundary::raise(ErrorData* error) {
  if (error != nullptr) ReThrowError(error);
  ereport(ERROR, errcode(pending.sqlstate), errmsg("%s", pending.message),
          pending.detail[0] != 0 ? errdetail("%s", pending.detail) : 0,
          pending.hint[0] != 0 ? errhint("%s", pending.hint) : 0);
}

OwnedContext::OwnedContext()
    : context_(pg([] {
        return AllocSetContextCreate(CurrentMemoryContext, "pgexact", ALLOCSET_DEFAULT_MINSIZE,
                                     Size{64} * 1024, ALLOCSET_DEFAULT_MAXSIZE);
      })) {}

OwnedContext::~OwnedContext() { MemoryContextDelete(context_); }

void OwnedContext::reset() { MemoryContextReset(context_); }

}  // namespace pgexact
