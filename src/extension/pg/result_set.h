// The rows of a set-returning function. They go to a tuplestore, which spills past work_mem. Make
// one per call. add() copies its columns, and throws SqlError if SQL declares another number.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "extension/pg/boundary.h"

extern "C" {
#include <funcapi.h>
#include <utils/builtins.h>
}

namespace pgexact {

using Column = std::optional<Datum>;

// NULL if empty.
inline Column text_column(std::string_view text) {
  if (text.empty()) return {};
  return PointerGetDatum(
      pg([&] { return cstring_to_text_with_len(text.data(), static_cast<int>(text.size())); }));
}

inline Column bigint_column(uint64_t value) { return Int64GetDatum(static_cast<int64>(value)); }

// For a call through SQL objects of an earlier release that this library cannot serve.
[[noreturn]] inline void throw_outdated_catalog() {
  throw SqlError{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                 "pgexact's SQL objects are older than its library", "",
                 "Run ALTER EXTENSION pgexact UPDATE."};
}

class ResultSet {
 public:
  explicit ResultSet(FunctionCallInfo fcinfo)
      : info_(reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo)) {
    pg([&] { InitMaterializedSRF(fcinfo, 0); });
  }

  template <size_t count>
  void add(const Column (&columns)[count]) {
    if (static_cast<size_t>(info_->setDesc->natts) != count) throw_outdated_catalog();
    std::array<Datum, count> values{};
    std::array<bool, count> nulls{};
    for (size_t i = 0; i < count; ++i) {
      values[i] = columns[i].value_or(0);
      nulls[i] = !columns[i].has_value();
    }
    pg([&] {
      tuplestore_putvalues(info_->setResult, info_->setDesc, values.data(), nulls.data());
    });
  }

 private:
  ReturnSetInfo* info_;
};

}  // namespace pgexact
