#include "extension/functions/jobs/index_search_plan.h"

#include <algorithm>
#include <array>

#include "extension/offload/settings.h"
#include "extension/planner/scan_plan.h"
#include "extension/types/values.h"

extern "C" {
#include <rewrite/rewriteHandler.h>
}

namespace pgexact {
namespace {

List* scan_nodes_in(const Plan* plan) {
  if (plan == nullptr) return NIL;
  if (IsA(plan, CustomScan) && as<CustomScan>(plan)->methods == &node::scan_plan_methods)
    return lappend(NIL, as<CustomScan>(plan));
  if (IsA(plan, SubqueryScan)) return scan_nodes_in(as<SubqueryScan>(plan)->subplan);
  List* parts = IsA(plan, Append) ? as<Append>(plan)->appendplans : NIL;
  if (IsA(plan, MergeAppend)) parts = as<MergeAppend>(plan)->mergeplans;
  List* found = scan_nodes_in(IsA(plan, NestLoop) ? plan->righttree : plan->lefttree);
  for (const Plan* part : items<Plan>(parts)) found = list_concat(found, scan_nodes_in(part));
  return found;
}

// Keeps a run's rows, and stops it once they are too many.
struct PairReceiver : DestReceiver {
  struct Pair {
    size_t query;
    Datum key;
    double distance;
  };

  PairReceiver(const UserQuery& from, const KeyType& type)
      : DestReceiver{receive, start, ignore, ignore, DestTuplestore},
        candidates(from),
        key_type(type) {}

  static bool receive(TupleTableSlot* row, DestReceiver* base) {
    auto& self = *static_cast<PairReceiver*>(base);
    slot_getallattrs(row);
    entry([&] {
      if (row->tts_isnull[1]) self.candidates.reject_null("key");
      // NULL and zero vectors come last.
      if (row->tts_isnull[2] || std::isnan(DatumGetFloat8(row->tts_values[2]))) return;
      self.pairs.push_back({static_cast<size_t>(DatumGetInt32(row->tts_values[0])),
                            self.key_type.copy(row->tts_values[1], self.memory.get()),
                            DatumGetFloat8(row->tts_values[2])});
    });
    return self.pairs.size() <= most_searched_pairs;
  }
  static void start(DestReceiver* /*base*/, int /*operation*/, TupleDesc /*columns*/) {}
  static void ignore(DestReceiver* /*base*/) {}

  const UserQuery& candidates;
  const KeyType& key_type;
  OwnedContext memory;
  std::vector<Pair> pairs;
};

}  // namespace

IndexSearchPlan::IndexSearchPlan(const IndexSearch& search, Query* query, const KeyType& key_type)
    : key_type_(key_type), search_(search) {
  pg([&] {
    plan_ = pg_plan_query(as<Query>(linitial(QueryRewrite(query))),
                          search.candidates.query().sql().c_str(), 0, nullptr);
    double table_rows = 0;
    bool suits = true;
    for (const CustomScan* scan : items<CustomScan>(scan_nodes_in(plan_->planTree))) {
      const auto& own = node::unpack<node::ScanPlan>(scan->custom_private);
      suits = suits && (own.key_count == 0) == search.max_distance.has_value() &&
              !own.has_volatile_conditions;
      dims_ = std::max(dims_, own.policy.model.dims);
      // The planner takes a threshold to keep a third of the rows.
      matching_rows_ += scan->scan.plan.plan_rows * (search.max_distance ? 3 : 1);
      table_rows += own.policy.model.table_rows;
    }
    if (!suits) dims_ = 0;
    matching_share_ = std::min(1.0, matching_rows_ / std::max(table_rows, 1.0));
  });
}

bool IndexSearchPlan::run(const Rows& queries, std::span<Datum> keys, const Found& found) {
  PairReceiver receiver(search_.candidates.query(), key_type_);
  const InContext briefly(receiver.memory.get());
  const settings::ExactSearches exact;
  const NewArray elements =
      new_array(Element::float64, std::array{queries.count * queries.shape.dims});
  std::ranges::copy(queries.bytes(), static_cast<std::byte*>(elements.elements));
  const std::array values{Int32GetDatum(static_cast<int32>(queries.count)),
                          Int32GetDatum(static_cast<int32>(queries.shape.dims)), elements.datum,
                          search_.excludes_equal_keys ? key_type_.make_array(keys) : Datum{0}};
  pg([&] {
    const std::array types = parameter_types(search_, key_type_.oid());
    ParamListInfo parameters = makeParamList(types.size());
    for (size_t i = 0; i < types.size(); ++i)
      parameters->params[i] = {values.at(i), false, PARAM_FLAG_CONST, types.at(i)};
    QueryDesc* running =
        CreateQueryDesc(plan_, search_.candidates.query().sql().c_str(), GetActiveSnapshot(),
                        InvalidSnapshot, &receiver, parameters, nullptr, 0);
    ExecutorStart(running, 0);
    compat::run_plan(running);
    ExecutorFinish(running);
    ExecutorEnd(running);
    FreeQueryDesc(running);
  });
  if (receiver.pairs.size() > most_searched_pairs) return false;
  for (const auto& [query, key, distance] : receiver.pairs) found(query, key, distance);
  return true;
}

}  // namespace pgexact
