#include "extension/index/methods.h"
#include "extension/index/writer.h"

namespace pgexact::index {

bool insert(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table,
            IndexUniqueCheck /*unique*/, bool /*unchanged*/, IndexInfo* /*info*/) {
  index_entry(index, [&] {
    const OwnedContext memory;
    const InContext for_row(memory.get());
    Writer(index, table).add(*tid, nulls[0] ? std::nullopt : std::optional(values[0]));
  });
  return false;
}

}  // namespace pgexact::index
