// Fetches the out-of-line values that one statement gives an index, as an update of another column
// does. Only from version 17 on does PostgreSQL tell an index that the statement has ended.
#pragma once

#include "extension/pg/toast_reader.h"

extern "C" {
#include <access/amapi.h>
#include <access/detoast.h>
#include <nodes/execnodes.h>
}

namespace pgexact {

class StatementToast {
 public:
  StatementToast() { ++count_; }
  ~StatementToast() { --count_; }
  StatementToast(const StatementToast&) = delete;
  StatementToast& operator=(const StatementToast&) = delete;

#if PG_VERSION_NUM >= 170000
  static void install(IndexAmRoutine& method) {
    method.aminsertcleanup = [](Relation /*index*/, IndexInfo* info) {
      if (auto* own = static_cast<StatementToast*>(info->ii_AmCache))
        entry([&] { own->reader_.close(); });
    };
  }
  static constexpr size_t most_open = 16;  // each pins two buffers
#else
  static void install(IndexAmRoutine& /*method*/) {}
  static constexpr size_t most_open = 0;
#endif

  // As ToastReader's, but it may leave the value as it is.
  static Datum fetch(IndexInfo* info, Datum value) {
    if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value))) return value;
    if (info->ii_AmCache == nullptr && count_ + 1 <= most_open)
      info->ii_AmCache = make_in<StatementToast>(info->ii_Context);
    auto* own = static_cast<StatementToast*>(info->ii_AmCache);
    return own != nullptr ? own->reader_.fetch(value) : value;
  }

 private:
  static inline size_t count_ = 0;
  ToastReader reader_;
};

}  // namespace pgexact
