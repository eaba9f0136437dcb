#include "worker/spill_folder.h"

#include "util/spill_file.h"
#include "util/stopwatch.h"

namespace pgexact {

ipc::Shortage SpillFolder::shortage_for(size_t bytes) const {
  if (monotonic_seconds() < refused_until_) return ipc::Shortage::disk_failure;
  const std::optional<size_t> room = SpillFile::room_in(path_);
  if (!room) return ipc::Shortage::spill_folder;
  return bytes > *room ? ipc::Shortage::disk_space : ipc::Shortage::none;
}

void SpillFolder::note_failure() {
  constexpr double rest_seconds = 600;
  refused_until_ = monotonic_seconds() + rest_seconds;
}

}  // namespace pgexact
