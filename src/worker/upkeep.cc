#include "worker/upkeep.h"

#include "util/spill_file.h"

namespace pgexact {

void sweep(ResidentIndexes& indexes) {
  IndexPlacer& placer = indexes.placer();
  indexes.table().evict_if([&](ResidentIndex& index) {
    index.retry_short_codes();
    if (index.has_lost_file()) return true;
    return file_bytes_of(index.homes()) > 0 &&
           (SpillFile::is_disk_nearly_full(placer.spill_folder().path()) ||
            placer.would_fit_in_memory(index));
  });
}

bool improve(ResidentIndexes& indexes) {
  // The slow work holds no index, so that evicting one frees its memory at once.
  std::vector<std::weak_ptr<ResidentIndex>> waiting;
  std::ranges::copy(indexes.table().all(), std::back_inserter(waiting));
  std::function<void()> work;
  for (; !work && !waiting.empty(); waiting.pop_back()) {
    if (const std::shared_ptr<ResidentIndex> index = waiting.back().lock()) work = index->improve();
  }
  if (!work) return false;
  work();
  return true;
}

}  // namespace pgexact
