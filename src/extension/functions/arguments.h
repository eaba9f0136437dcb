// The arguments of batch_knn and of the table functions, whichever of their SQL forms was called.
//
// The forms differ in an optional first argument that names the key type, and in whether a number
// arrives as an integer, as a float8 or as text. An object reads the call's own arguments, and must
// not outlive the call. A bad value throws SqlError.
#pragma once

#include <initializer_list>
#include <vector>

#include "extension/pg/boundary.h"
#include "vector/metric.h"
#include "vector/rows.h"

namespace pgexact {

class CallArguments {
 public:
  // Positions count from the first required argument. The options are the ones with defaults; one
  // that may be NULL has no name.
  CallArguments(FunctionCallInfo fcinfo, size_t required,
                std::initializer_list<const char*> options);

  // Whether a required argument is NULL, in which case the call returns no rows. Otherwise raises
  // 22004 if an option is.
  bool has_null() const;

  Oid key_type() const;
  bool is_null(size_t position) const { return values_[position].isnull; }
  Datum operator[](size_t position) const { return values_[position].value; }

  // Raises 22023 unless it is a whole number of at least `least`.
  size_t count(size_t position, const std::string& name, int least = 1) const;
  double max_distance(size_t position) const;
  double number(size_t position) const;
  // Dense, and checked. It lives in the current memory context.
  Vector vector(size_t position) const;
  Metric metric(size_t position) const;
  bool flag(size_t position) const;
  int64 bigint(size_t position) const;

 private:
  Datum parsed(size_t position, PGFunction input) const;

  FunctionCallInfo fcinfo_;
  size_t required_;
  std::vector<const char*> options_;
  std::span<const NullableDatum> values_;
  std::span<const Oid> types_;
};

}  // namespace pgexact
