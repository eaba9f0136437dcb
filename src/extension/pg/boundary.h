// The one boundary between C++ exceptions and PostgreSQL's errors.
//
// ereport is a longjmp, which skips destructors, and an exception must not cross C frames. So:
//  - every function that PostgreSQL calls runs its body in entry();
//  - every call that can raise an error runs in pg(), whose body holds nothing with a destructor;
//  - a destructor never releases a lock, pin or file: after an error, the abort does that.
// The SQLSTATE and the whole message survive both crossings.
#pragma once

#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "extension/pg/base.h"

namespace pgexact {

// An error of our own. Follows PostgreSQL's style: a lower-case message, then full sentences.
struct SqlError {
  void add_detail(const std::string& sentence) { detail += (detail.empty() ? "" : " ") + sentence; }

  int sqlstate;
  std::string message;
  std::string detail{};
  std::string hint{};
};

namespace boundary {

void call_postgres(void (*function)(void*), void* argument);
bool call_catching(void (*function)(void*), void* argument);
// Within a handler: turns the exception into data that outlives it.
ErrorData* capture_exception() noexcept;
[[noreturn]] void raise(ErrorData* error);

}  // namespace boundary

// Runs PostgreSQL code from C++. Its error becomes an exception that only entry() may catch,
// because nothing but an abort cleans up after it.
template <class Function>
auto pg(Function function) {
  using Result = decltype(function());
  if constexpr (std::is_void_v<Result>) {
    boundary::call_postgres([](void* call) { (*static_cast<Function*>(call))(); }, &function);
  } else {
    static_assert(std::is_trivially_destructible_v<Result>);
    Result result{};
    pg([&] { result = function(); });
    return result;
  }
}

// Like pg(), but returns false if the code raises a data exception, such as an overflow, or meets a
// name that is unknown or refused, or a value that is too large. No abort follows, so the code must
// only compute: it may take no lock, pin or other resource.
template <class Function>
bool pg_attempt(Function function) {
  return boundary::call_catching([](void* call) { (*static_cast<Function*>(call))(); }, &function);
}

// Runs C++ code from PostgreSQL.
template <class Function>
auto entry(Function&& function) {
  ErrorData* error = nullptr;
  try {
    return function();
  } catch (...) {
    error = boundary::capture_exception();
  }
  boundary::raise(error);
}

inline void check_interrupts() {
  if (INTERRUPTS_PENDING_CONDITION()) pg([] { ProcessInterrupts(); });
}

// Uninitialised, in the current memory context.
template <class T>
T* allocate(size_t count) {
  return static_cast<T*>(pg([&] { return palloc_extended(count * sizeof(T), MCXT_ALLOC_HUGE); }));
}

// Makes a memory context current for a scope.
class InContext {
 public:
  explicit InContext(MemoryContext context) : previous_(MemoryContextSwitchTo(context)) {}
  ~InContext() { MemoryContextSwitchTo(previous_); }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  MemoryContext previous_;
};

// A child of the current memory context that is deleted with this object.
class OwnedContext {
 public:
  OwnedContext();
  ~OwnedContext();
  OwnedContext(const OwnedContext&) = delete;
  OwnedContext& operator=(const OwnedContext&) = delete;

  MemoryContext get() const { return context_; }
  void reset();

 private:
  MemoryContext context_;
};

// Constructs an object in `context`, whose reset or deletion destroys it, in an abort too.
template <class T, class... Arguments>
T* make_in(MemoryContext context, Arguments&&... arguments) {
  struct Holder {
    MemoryContextCallback on_reset;
    T object;
  };
  static_assert(alignof(Holder) <= MAXIMUM_ALIGNOF);
  const InContext lasting(context);
  auto* holder = allocate<Holder>(1);
  T* object = new (&holder->object) T{std::forward<Arguments>(arguments)...};
  holder->on_reset = {[](void* self) { static_cast<T*>(self)->~T(); }, object, nullptr};
  MemoryContextRegisterResetCallback(context, &holder->on_reset);
  return object;
}

// Casts a node to the type that its tag, or its place, says it has.
template <class T>
T* as(const void* node) {
  return static_cast<T*>(const_cast<void*>(node));
}

// The members of a list of pointers, for a range-based loop. The list must not change meanwhile.
template <class T>
std::span<T* const> items(const List* list) {
  static_assert(sizeof(ListCell) == sizeof(T*));
  if (list == NIL) return {};
  return {reinterpret_cast<T* const*>(list->elements), static_cast<size_t>(list->length)};
}

}  // namespace pgexact

// Defines the SQL-callable function pgexact_NAME; the body that follows may throw.
#define PGEXACT_FUNCTION(name)                                  \
  static Datum name##_body(FunctionCallInfo fcinfo);            \
  extern "C" {                                                  \
  PG_FUNCTION_INFO_V1(pgexact_##name);                          \
  Datum pgexact_##name(PG_FUNCTION_ARGS) {                      \
    return pgexact::entry([&] { return name##_body(fcinfo); }); \
  }                                                             \
  }                                                             \
  static Datum name##_body([[maybe_unused]] FunctionCallInfo fcinfo)
