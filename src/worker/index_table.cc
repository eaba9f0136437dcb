#include "worker/index_table.h"

namespace pgexact {

IndexTable::Index IndexTable::find(const ipc::IndexId& id) {
  const std::lock_guard lock(mutex_);
  // From the end, where the busy indexes are.
  const auto found = std::find_if(indexes_.rbegin(), indexes_.rend(),
                                  [&](const Index& index) { return index->id() == id; });
  if (found == indexes_.rend()) return nullptr;
  indexes_.splice(indexes_.end(), indexes_, std::prev(found.base()));
  return indexes_.back();
}

std::vector<IndexTable::Index> IndexTable::all() const {
  const std::lock_guard lock(mutex_);
  return {indexes_.begin(), indexes_.end()};
}

void IndexTable::insert(Index index) {
  const std::lock_guard lock(mutex_);
  indexes_.push_back(std::move(index));
}

size_t IndexTable::evict_if(const std::function<bool(ResidentIndex&)>& is_unwanted) {
  size_t evicted = 0;
  for (const Index& index : all()) {
    if (!is_unwanted(*index)) continue;
    evict(*index);
    ++evicted;
  }
  return evicted;
}

// The caller holds the index, so it is not destroyed here.
void IndexTable::evict(ResidentIndex& index) {
  const std::lock_guard lock(mutex_);
  index.mark_evicted();
  indexes_.remove_if([&](const Index& other) { return other.get() == &index; });
}

}  // namespace pgexact
