#include "worker/index_lease.h"

namespace pgexact {

IndexLease::~IndexLease() {
  if (index_ == nullptr) return;
  if (!index_->is_loaded()) placer_.table().evict(*index_);
  index_->end_lease();
}

bool IndexLease::reserve(size_t slots, ipc::WhenFull when_full) {
  if (slots <= index_->capacity()) return true;
  try {
    if (placer_.plan_growth(*index_, slots, when_full)) {
      index_->allocate(placer_.spill_folder().path());
      return true;
    }
  } catch (const std::bad_alloc&) {
    placer_.note_failed_allocation(*index_);
  }
  placer_.table().evict(*index_);
  return false;
}

}  // namespace pgexact
