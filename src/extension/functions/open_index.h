// Opens the exact indexes that a maintenance function is called on. Tables are locked before
// indexes, as other commands do, and the locks last until the transaction ends.
#pragma once

#include <functional>

#include "extension/index/storage/damage.h"

namespace pgexact::index {

// Calls `use` for the index, or for each partition of a partitioned one, with it and its table
// locked for reading. Raises 42501 unless the caller owns it, and 42809 for another kind of
// relation.
void for_each_owned_index(Oid root, const std::function<void(Relation)>& use);

// Raises 0A000 for an index whose pages this backend cannot trust or read. `action` is a verb.
void require_readable(Relation index, const std::string& action);

}  // namespace pgexact::index
