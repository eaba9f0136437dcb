#include "extension/executor/conditions/keys.h"

#include "cost/search_constants.h"

namespace pgexact::node {
namespace {

// This bounds the memory of the keys, and the size of a sieve's set of them.
constexpr size_t most_keys = size_t{1} << 18;

}  // namespace

std::unique_ptr<Keys> Keys::of_subquery(Expr* condition, PlanState& node) {
  const auto* subplan = as<SubPlan>(condition);
  if (!IsA(subplan, SubPlan) || !subplan->useHashTable || !IsA(subplan->testexpr, OpExpr))
    return nullptr;
  const auto* test = as<OpExpr>(subplan->testexpr);
  Expr* key = without_relabel(as<Expr>(lsecond(test->args)));
  if (!IsA(key, Param)) return nullptr;
  for (SubPlanState* state : items<SubPlanState>(node.subPlan)) {
    if (state->subplan != subplan) continue;
    const Comparison comparison{as<Expr>(linitial(test->args)), test->opno, test->inputcollid,
                                as<Param>(key)->paramtype};
    return std::make_unique<Keys>(comparison, state->planstate, state);
  }
  return nullptr;
}

Keys::Keys(const Comparison& comparison, PlanState* source, SubPlanState* subquery)
    : comparison_(comparison),
      source_(source),
      subquery_(subquery),
      memory_(pg([] { return make_context(CurrentMemoryContext); })) {
  pg([&] { get_typlenbyval(comparison.key_type, &length_, &by_value_); });
}

double Keys::time_spent() const {
  return static_cast<double>(rows_read_) *
             (subquery_ != nullptr ? cost::tuple_time : cost::key_time) +
         static_cast<double>(looked_up_) * cost::lookup_time +
         static_cast<double>(rows_found_) * cost::listing_time;
}

void Keys::add(TupleTableSlot* row) {
  ++rows_read_;
  const InContext lasting(memory_);
  const std::optional<Datum> key = pg([&]() -> std::optional<Datum> {
    bool is_null = false;
    const Datum value = slot_getattr(row, 1, &is_null);
    return is_null ? std::nullopt : std::optional(datumCopy(value, by_value_, length_));
  });
  if (key) values_.push_back(*key);
}

bool Keys::read(double allowance, double later_time) {
  if (subquery_ != nullptr && !is_read_) {
    TupleHashTable table = subquery_->hashtable;
    if (table == nullptr ||
        table->hashtab->members >
            std::min<double>(most_keys, allowance / (cost::tuple_time + later_time)))
      return false;
    TupleHashIterator iterator;
    InitTupleHashIterator(table, &iterator);
    while (const TupleHashEntryData* found = ScanTupleHashTable(table, &iterator)) {
      add(pg([&] { return ExecStoreMinimalTuple(found->firstTuple, table->tableslot, false); }));
    }
    is_read_ = true;
  }
  const InContext lasting(source_->state->es_query_cxt);
  while (!is_read_ && rows_read_ <= most_keys &&
         time_spent() + static_cast<double>(rows_read_) * later_time < allowance) {
    TupleTableSlot* row = pg([&] {
      if (rows_read_ == 0) ExecReScan(source_);
      return ExecProcNode(source_);
    });
    is_read_ = TupIsNull(row);
    if (!is_read_) add(row);
  }
  return is_read_;
}

bool Keys::look_up(Oid btree, double allowance) {
  if (!read(allowance, cost::lookup_time)) return false;
  const InContext lasting(memory_);
  return pg([&] {
    Relation index = index_open(btree, AccessShareLock);
    int strategy = 0;
    Oid left = InvalidOid;
    Oid right = InvalidOid;
    const bool suits = op_in_opfamily(comparison_.operation, index->rd_opfamily[0]) &&
                       (index->rd_indcollation[0] == InvalidOid ||
                        index->rd_indcollation[0] == comparison_.collation);
    if (suits)
      get_op_opfamily_properties(comparison_.operation, index->rd_opfamily[0], false, &strategy,
                                 &left, &right);
    if (strategy == BTEqualStrategyNumber) {
      if (rows_ == nullptr) rows_ = tbm_create(work_mem * Size{1024}, nullptr);
      IndexScanDesc scan = compat::begin_bitmap_scan(index, source_->state->es_snapshot, 1);
      ScanKeyData key;
      ScanKeyEntryInitialize(&key, 0, 1, BTEqualStrategyNumber, right, comparison_.collation,
                             get_opcode(comparison_.operation), 0);
      while (looked_up_ < values_.size() && time_spent() < allowance) {
        CHECK_FOR_INTERRUPTS();
        key.sk_argument = values_[looked_up_++];
        index_rescan(scan, &key, 1, nullptr, 0);
        rows_found_ += static_cast<size_t>(index_getbitmap(scan, rows_));
      }
      index_endscan(scan);
    }
    index_close(index, NoLock);
    return rows_ != nullptr && looked_up_ == values_.size();
  });
}

void Keys::reset() {
  MemoryContextReset(memory_);
  values_.clear();
  is_read_ = false;
  rows_read_ = looked_up_ = rows_found_ = 0;
  rows_ = nullptr;
}

}  // namespace pgexact::node
