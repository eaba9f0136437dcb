// The access method's callback for inserting a row.
#include "extension/index/am/methods.h"
#include "extension/index/storage/row_writer.h"

namespace pgexact::index {

bool insert(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table,
            IndexUniqueCheck /*unique*/, bool /*unchanged*/, IndexInfo* /*info*/) {
  index_entry(index, [&] {
    const OwnedContext memory;
    const InContext for_row(memory.get());
    RowWriter::for_inserts(index, table)
        .add(*tid, columns_of(index).row_of(values, nulls), Liveness::alive);
  });
  return false;
}

}  // namespace pgexact::index
