// The access method's callback for inserting a row.
#include "extension/index/am/methods.h"
#include "extension/index/storage/row_writer.h"

extern "C" {
#include <nodes/execnodes.h>
}

namespace pgexact::index {

bool insert(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table,
            IndexUniqueCheck /*unique*/, bool /*unchanged*/, IndexInfo* info) {
  index_entry(index, [&] {
    // The writer keeps its codec and centre for the rest of the statement.
    if (info->ii_AmCache == nullptr)
      info->ii_AmCache = make_in<RowWriter>(info->ii_Context, index, table);
    const OwnedContext memory;
    const InContext for_row(memory.get());
    static_cast<RowWriter*>(info->ii_AmCache)
        ->add(*tid, columns_of(index).row_of(values, nulls), Liveness::alive);
  });
  return false;
}

}  // namespace pgexact::index
