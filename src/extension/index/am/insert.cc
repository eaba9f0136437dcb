// The access method's callback for inserting a row.
#include "extension/index/am/methods.h"
#include "extension/index/storage/row_writer.h"
#include "extension/pg/statement_toast.h"

namespace pgexact::index {

bool insert(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation /*table*/,
            IndexUniqueCheck /*unique*/, bool /*unchanged*/, IndexInfo* info) {
  index_entry(index, [&] {
    const OwnedContext memory;
    const InContext for_row(memory.get());
    IndexedRow row = columns_of(index).row_of(values, nulls);
    if (row.vector) row.vector = StatementToast::fetch(info, *row.vector);
    RowWriter::for_inserts(index).add(*tid, row);
  });
  return false;
}

}  // namespace pgexact::index
