// A join's queries, less those that an exact index on its candidates answers sooner.
//
// It holds the queries back while they fit pgexact.batch_memory. If they end by then, it searches
// the index for some at a time, for as long as that is quicker than joining the rest would be.
#pragma once

#include "extension/functions/jobs/collector.h"
#include "extension/functions/jobs/index_search_plan.h"
#include "extension/functions/jobs/source.h"

namespace pgexact {

class IndexedQueries final : public Source {
 public:
  // The references must outlive this.
  IndexedQueries(Source& queries, const IndexSearch& search, const KeyType& key_type,
                 NeighbourCollector::Emit emit)
      : queries_(queries),
        search_(search),
        key_type_(key_type),
        emit_(std::move(emit)),
        keys_(key_type) {}

  Element element() const override { return queries_.element(); }
  void for_each(const Visit& visit) override;
  void allow_parallel_mode() override { queries_.allow_parallel_mode(); }
  std::optional<std::string_view> identity() const override {
    return answered_ == 0 ? queries_.identity() : std::nullopt;
  }
  void blame(Datum key, SqlError& error) const override { queries_.blame(key, error); }

 private:
  bool hold(Datum key, const Vector& vector);
  void search_index(Query* search);
  void release(const Visit& visit);

  Source& queries_;
  IndexSearch search_;
  const KeyType& key_type_;
  NeighbourCollector::Emit emit_;
  KeyList keys_;
  std::optional<RowBuffer> held_;
  size_t answered_ = 0;  // of the held queries
};

}  // namespace pgexact
