#include "worker/resident_indexes.h"

namespace pgexact {

ResidentIndexes::Lookup ResidentIndexes::find(const ipc::IndexState& wanted, uint64_t lag) {
  while (true) {
    std::shared_ptr<ResidentIndex> index = table_.find(wanted.id);
    if (index == nullptr) index = placer_.admit(wanted);
    if (index == nullptr) return {ipc::Outcome::no_room};
    if (index->has_outgrown_placement(wanted.slots, placer_.devices().size() > 1))
      table_.evict(*index);
    const auto [access, change] = index->request_access(wanted, lag);
    switch (access) {
      case ResidentIndex::Access::granted:
        return {ipc::Outcome::done, change, std::move(index)};
      case ResidentIndex::Access::leased:
        return {ipc::Outcome::stale, change, nullptr, IndexLease(placer_, std::move(index))};
      case ResidentIndex::Access::busy:
        return {ipc::Outcome::busy};
      case ResidentIndex::Access::retry:
        break;
    }
  }
}

std::vector<ipc::IndexStatus> ResidentIndexes::list(ipc::DatabaseId database) const {
  std::vector<ipc::IndexStatus> listed;
  for (const IndexTable::Index& index : table_.all()) {
    if (index->id().database == database && index->is_loaded())
      listed.push_back(index->status(placer_.has_host()));
  }
  return listed;
}

bool ResidentIndexes::evict(uint32_t database, uint32_t oid) {
  return table_.evict_if([&](const ResidentIndex& index) {
    return index.id().database.oid == database && index.id().index == oid;
  }) > 0;
}

void ResidentIndexes::stop_spilling() {
  placer_.spill_folder().note_failure();
  table_.evict_if([](const ResidentIndex& index) { return file_bytes_of(index.homes()) > 0; });
}

}  // namespace pgexact
