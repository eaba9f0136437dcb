// A pass in which a thread takes one slot for one query. The including shader defines slot_bound(),
// which is given where the query lies as its codec encoded it, and is infinite for a free slot.
#include "record.glsl"

void main() {
  if (work_group >= work_groups) return;
  const uint query = work_group % pass.queries;
  const uint first_slot = work_group / pass.queries * group_threads;
  const uint slot = first_slot + lane;
  const uint range = range_of(first_slot);
  float bound = INFINITY;
  if (!is_left_out(range_query(query, range), mask_word(query, slot), slot)) {
    bound = slot_bound(slot, query_code_at(query, range));
  }
  record(query, slot, bound == INFINITY ? no_candidate : make_candidate(bound, slot));
}
