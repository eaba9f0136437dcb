#include "extension/functions/jobs/index_search_plan.h"

#include <algorithm>
#include <array>

#include "extension/offload/placement.h"
#include "extension/offload/settings.h"
#include "extension/pg/ordered_tasks.h"
#include "extension/planner/scan_plan.h"
#include "extension/types/values.h"

extern "C" {
#include <optimizer/clauses.h>
#include <rewrite/rewriteHandler.h>
#include <utils/datum.h>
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

// PostgreSQL's own test for a parallel plan leaves these tables to each scan.
bool reads_only_shared_tables(const PlannedStmt* plan) {
  return std::ranges::none_of(items<RangeTblEntry>(plan->rtable), [](const RangeTblEntry* table) {
    return table->rtekind == RTE_RELATION &&
           (table->relkind == RELKIND_FOREIGN_TABLE ||
            get_rel_persistence(table->relid) == RELPERSISTENCE_TEMP);
  });
}

// A task's result is a list of these. Each is followed by its key, as datumSerialize() writes it.
struct Pair {
  double distance;
  int32 query;
  uint32 key_bytes;  // a multiple of 8
};

// Writes a task's result, and stops its plan once the pairs are too many.
struct PairWriter : DestReceiver {
  explicit PairWriter(std::vector<std::byte>& to)
      : DestReceiver{receive, start, ignore, ignore, DestTuplestore}, result(to) {}

  static bool receive(TupleTableSlot* row, DestReceiver* base) {
    auto& self = *static_cast<PairWriter*>(base);
    slot_getallattrs(row);
    const bool lacks_key = row->tts_isnull[1];
    // NULL and zero vectors come last.
    const bool lacks_distance =
        row->tts_isnull[2] || std::isnan(DatumGetFloat8(row->tts_values[2]));
    if (lacks_distance && !lacks_key) return true;
    const auto* type = TupleDescAttr(row->tts_tupleDescriptor, 1);
    Datum key = row->tts_values[1];
    if (!lacks_key && type->attlen == -1) key = PointerGetDatum(PG_DETOAST_DATUM_PACKED(key));
    const Pair pair{
        lacks_distance ? 0 : DatumGetFloat8(row->tts_values[2]), DatumGetInt32(row->tts_values[0]),
        static_cast<uint32>(
            MAXALIGN(datumEstimateSpace(key, lacks_key, type->attbyval, type->attlen)))};
    const size_t at = self.result.size();
    entry([&] { self.result.resize(at + sizeof pair + pair.key_bytes); });
    std::memcpy(&self.result[at], &pair, sizeof pair);
    char* out = as<char>(&self.result[at + sizeof pair]);
    datumSerialize(key, lacks_key, type->attbyval, type->attlen, &out);
    return ++self.count <= most_searched_pairs;
  }
  static void start(DestReceiver* /*base*/, int /*operation*/, TupleDesc /*columns*/) {}
  static void ignore(DestReceiver* /*base*/) {}

  std::vector<std::byte>& result;
  size_t count = 0;
};

std::vector<const Pair*> pairs_in(Bytes result) {
  std::vector<const Pair*> pairs;
  for (size_t at = 0; at < result.size(); at += sizeof(Pair) + pairs.back()->key_bytes)
    pairs.push_back(as<const Pair>(&result[at]));
  return pairs;
}

// What every process needs to search for some of a run's queries.
enum Input : uint8_t { counts_input, plan_input, sql_input, elements_input, keys_input };

struct SearchCounts {
  size_t queries;
  size_t queries_per_task;
  Shape shape;
  ParameterTypes types;
};

Bytes with_terminator(const char* text) { return std::as_bytes(std::span(text, strlen(text) + 1)); }

Bytes bytes_of(Datum array) {
  return {as<std::byte>(DatumGetPointer(array)), VARSIZE(DatumGetPointer(array))};
}

void search_task(PlannedStmt* plan, std::span<const Bytes> inputs, size_t task,
                 std::vector<std::byte>& result) {
  const auto& counts = *as<const SearchCounts>(inputs[counts_input].data());
  const size_t first = task * counts.queries_per_task;
  const size_t count = std::min(counts.queries_per_task, counts.queries - first);
  const Rows queries{inputs[elements_input].data(), counts.queries, counts.shape};
  const size_t dims = counts.shape.dims;
  const NewArray elements = new_array(Element::float64, std::array{count * dims});
  for (size_t i = 0; i < count; ++i)
    queries[first + i].copy_to(static_cast<double*>(elements.elements) + i * dims);
  const std::array values{Int32GetDatum(static_cast<int32>(first)),
                          Int32GetDatum(static_cast<int32>(count - 1)),
                          Int32GetDatum(static_cast<int32>(dims)), elements.datum,
                          PointerGetDatum(inputs[keys_input].data())};
  PairWriter writer(result);
  const settings::ExactSearches exact;
  pg([&] {
    ParamListInfo parameters = makeParamList(values.size());
    for (size_t i = 0; i < values.size(); ++i)
      parameters->params[i] = {values.at(i), false, PARAM_FLAG_CONST, counts.types.at(i)};
    QueryDesc* running =
        CreateQueryDesc(plan, as<const char>(inputs[sql_input].data()), GetActiveSnapshot(),
                        InvalidSnapshot, &writer, parameters, nullptr, 0);
    ExecutorStart(running, 0);
    compat::run_plan(running);
    ExecutorFinish(running);
    ExecutorEnd(running);
    FreeQueryDesc(running);
  });
}

}  // namespace

extern "C" PGDLLEXPORT void pgexact_search_main(dsm_segment* segment, shm_toc* contents) {
  serve_tasks(segment, contents, [](std::span<const Bytes> inputs, const Serve& serve) {
    auto* plan =
        as<PlannedStmt>(pg([&] { return stringToNode(as<char>(inputs[plan_input].data())); }));
    serve([&](size_t task, auto& result) { search_task(plan, inputs, task, result); });
  });
}

IndexSearchPlan::IndexSearchPlan(const IndexSearch& search, Query* query, const KeyType& key_type)
    : key_type_(key_type), search_(search) {
  pg([&] {
    auto* rewritten = as<Query>(linitial(QueryRewrite(query)));
    const bool is_parallel_safe = max_parallel_hazard(rewritten) == PROPARALLEL_SAFE;
    plan_ = pg_plan_query(rewritten, search.candidates.query().sql().c_str(), 0, nullptr);
    suits_workers_ = is_parallel_safe && reads_only_shared_tables(plan_);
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

size_t IndexSearchPlan::run(const Rows& queries, std::span<Datum> keys, double seconds_each,
                            const Found& found) {
  const OwnedContext memory;
  const InContext briefly(memory.get());
  size_t tasks =
      divide_up(queries.count, std::min(ipc::max_scan_queries, most_searched_pairs / search_.k));
  const size_t helpers = suits_workers_ && tasks > 1 ? most_job_helpers() : 0;
  // No process should be left with a task when the others have ended.
  if (tasks > helpers) tasks = round_up(tasks, helpers + 1);
  const SearchCounts counts{queries.count, divide_up(queries.count, tasks), queries.shape,
                            parameter_types(search_, key_type_.oid())};
  tasks = divide_up(counts.queries, counts.queries_per_task);
  const std::vector<Bytes> inputs{
      std::as_bytes(std::span(&counts, 1)),
      helpers > 0 ? with_terminator(pg([&] { return nodeToString(plan_); })) : Bytes{},
      with_terminator(search_.candidates.query().sql().c_str()), queries.bytes(),
      search_.excludes_equal_keys ? bytes_of(key_type_.make_array(keys)) : Bytes{}};
  size_t answered = 0;
  const auto give_pairs = [&](size_t /*task*/, Bytes result) {
    const std::vector<const Pair*> pairs = pairs_in(result);
    if (pairs.size() > most_searched_pairs) return false;
    for (const Pair* pair : pairs) {
      char* stored = as<char>(pair + 1);
      bool is_null = false;
      const Datum key = pg([&] { return datumRestore(&stored, &is_null); });
      if (is_null) search_.candidates.query().reject_null("key");
      found(static_cast<size_t>(pair->query), key, pair->distance);
    }
    answered = std::min(answered + counts.queries_per_task, counts.queries);
    return true;
  };
  run_in_order({"pgexact_search_main", helpers, inputs, tasks,
                [&](size_t task, auto& result) { search_task(plan_, inputs, task, result); },
                give_pairs, seconds_each * static_cast<double>(counts.queries_per_task)});
  return answered;
}

}  // namespace pgexact
