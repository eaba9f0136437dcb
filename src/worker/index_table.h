// The resident indexes by their ids, in the order of their use. Thread-safe.
//
// Its lock is held only to walk the list. An evicted index's memory, which can take long to free,
// is freed outside it, so that searches of other indexes do not wait.
#pragma once

#include <list>

#include "worker/resident_index.h"

namespace pgexact {

class IndexTable {
 public:
  using Index = std::shared_ptr<ResidentIndex>;

  // Makes the index the most recently used one. Null if it is not resident.
  Index find(const ipc::IndexId& id);
  std::vector<Index> all() const;  // least recently used first

  void insert(Index index);
  // Returns how many were evicted. The predicate runs outside the lock.
  size_t evict_if(const std::function<bool(ResidentIndex&)>& is_unwanted);
  void evict(ResidentIndex& index);

 private:
  mutable std::mutex mutex_;
  std::list<Index> indexes_;
};

}  // namespace pgexact
