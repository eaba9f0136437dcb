// Where a job's vectors come from: a user's query, or a matrix. A source is read once, in order. A
// MatrixSource only points at its rows, which must outlive it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "extension/pg/boundary.h"
#include "vector/rows.h"

namespace pgexact {

class Source {
 public:
  // Both arguments last only for the call.
  using Visit = std::function<void(Datum key, const Vector& vector)>;

  virtual ~Source() = default;

  // A type that holds every element.
  virtual Element element() const = 0;

  // Visits the rows in order.
  virtual void for_each(const Visit& visit) = 0;

  // Says that no visit from now on will run a user's query, which parallel mode could make fail.
  // Only then may parallel workers help with the reading.
  virtual void allow_parallel_mode() {}

  // Sources with the same one visit the same rows. It is settled by the first visit.
  virtual std::optional<std::string_view> identity() const { return {}; }

  // Adds to an error's detail which row it is about.
  virtual void blame(Datum key, SqlError& error) const = 0;
};

// The rows or the columns of a matrix. Keys are int4, counted from 1.
class MatrixSource final : public Source {
 public:
  enum Axis { by_rows, by_columns };

  // `argument` is the matrix's name in errors.
  MatrixSource(const Rows& rows, const char* argument, Axis axis = by_rows)
      : rows_(rows), argument_(argument), axis_(axis) {}

  Element element() const override { return rows_.shape.element; }
  void for_each(const Visit& visit) override;
  void blame(Datum key, SqlError& error) const override;

 private:
  Rows rows_;
  const char* argument_;
  Axis axis_;
};

}  // namespace pgexact
