#include "extension/functions/jobs/source.h"

#include <vector>

namespace pgexact {
namespace {

Datum number(size_t index) { return Int32GetDatum(static_cast<int32>(index + 1)); }

// Gathers a few columns at a time, so that each cache line of the matrix is read once.
template <class T>
void for_each_column(const T* values, const Rows& rows, const Source::Visit& visit) {
  constexpr size_t group = 16;
  const size_t columns = rows.shape.dims;
  std::vector<T> gathered(group * rows.count);
  for (size_t first = 0; first < columns; first += group) {
    check_interrupts();
    const size_t count = std::min(group, columns - first);
    for (size_t row = 0; row < rows.count; ++row) {
      for (size_t i = 0; i < count; ++i) {
        gathered[i * rows.count + row] = values[row * columns + first + i];
      }
    }
    for (size_t i = 0; i < count; ++i) {
      visit(number(first + i), {&gathered[i * rows.count], {rows.shape.element, rows.count}});
    }
  }
}

}  // namespace

void MatrixSource::for_each(const Visit& visit) {
  if (axis_ == by_columns) {
    with_elements(element(), rows_.data,
                  [&](const auto* values) { for_each_column(values, rows_, visit); });
    return;
  }
  for (size_t i = 0; i < rows_.count; ++i) {
    check_interrupts();
    visit(number(i), rows_[i]);
  }
}

void MatrixSource::blame(Datum key, SqlError& error) const {
  error.add_detail(std::string("The vector is ") + (axis_ == by_rows ? "row " : "column ") +
                   std::to_string(DatumGetInt32(key)) + " of " + argument_ + ".");
}

}  // namespace pgexact
