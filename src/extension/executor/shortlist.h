// The rows that a survey could not rule out, for a search to verify.
#pragma once

#include "extension/executor/survey.h"

namespace pgexact::node {

class Shortlist {
 public:
  virtual ~Shortlist() = default;

  // The first place, by the first sort key, that a row that next() has yet to return may have.
  // Empty if none is left.
  virtual std::optional<uint64_t> first_place() const = 0;
  // Whether next() will survey more rows, and return nothing.
  virtual bool is_spent() const = 0;
  // Whether the bounds have ruled out so little that reading the table would be quicker.
  virtual bool is_futile() const { return false; }
  virtual std::optional<ItemPointerData> next() = 0;
};

// Every row, in the order of the bounds on its score. The ScanContext must outlive the result.
std::unique_ptr<Shortlist> shortlist_by_score(ScanContext& scan, const SearchQuery& query);

// In no order, the rows that may be among the first of their group, or tie with one that is.
std::unique_ptr<Shortlist> shortlist_by_group(ScanContext& scan, const SearchQuery& query);

}  // namespace pgexact::node
