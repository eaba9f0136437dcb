// Checks the rows of a job's sources, and converts them to one shape. Every row that it passes on
// is finite and has the first row's dimensions; any other throws SqlError.
#pragma once

#include "extension/functions/jobs/source.h"
#include "jobs/job.h"

namespace pgexact {

class Intake {
 public:
  // For sources of these elements. Raises 22023 unless the metric can compare them.
  Intake(Output output, Metric metric, Element first, Element second);
  Intake(Output output, Metric metric, Element element)
      : Intake(output, metric, element, element) {}

  // Visits the rows, but skips zero vectors in a job that finds matches by cosine. An error about a
  // row names its key. Except under cosine, no element may exceed `limit`.
  void for_each(Source& source, const Source::Visit& visit, double limit = max_job_element);

  // Its dimensions are 0 until the first row.
  Shape shape() const { return shape_; }

 private:
  double check(const Vector& vector, double limit);

  Output output_;
  Metric metric_;
  Shape shape_;
};

// For a job that numbers its rows in 32 bits. Raises 54000 if it can take no more.
inline void check_row_count(size_t rows) {
  if (rows < UINT32_MAX) return;
  throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                 "rows_sql cannot return more than 4294967295 rows"};
}

}  // namespace pgexact
