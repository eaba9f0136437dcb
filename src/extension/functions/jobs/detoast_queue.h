// Holds back a query's rows, so that parallel workers can detoast their values.
//
// The query itself runs in this backend alone, and its rows are passed on in their order. So ties
// and seeds are the same for any number of workers.
#pragma once

#include <functional>
#include <vector>

#include "extension/functions/jobs/keys.h"
#include "extension/pg/toast_reader.h"

namespace pgexact {

class DetoastQueue {
 public:
  // The value may still be toasted. Both arguments last only for the call, which may be made in
  // parallel mode.
  using Visit = std::function<void(Datum key, Datum value)>;

  // The key type must outlive this.
  DetoastQueue(const KeyType& key_type, Visit visit) : visit_(std::move(visit)), keys_(key_type) {}

  // Takes a row whose value is of a varlena type. False, with all earlier rows passed on, if the
  // caller should read it itself.
  bool add(Datum key, Datum value);
  // Passes on all rows.
  void flush();

 private:
  bool suits_workers(const varlena* value);

  Visit visit_;
  KeyList keys_;
  std::vector<std::byte> stored_;    // the values as the query returned them, each aligned to 8
  std::vector<size_t> task_starts_;  // in `stored_`
  size_t task_bytes_ = 0;            // that the last task's values have when detoasted
  Oid shared_table_ = InvalidOid;    // the last TOAST table that workers were found able to read
};

}  // namespace pgexact
