#include "extension/functions/jobs/user_query.h"

#include "extension/expressions/tree.h"
#include "extension/functions/jobs/query_text.h"
#include "extension/offload/settings.h"

extern "C" {
#include <access/xact.h>
#include <executor/spi.h>
#include <utils/builtins.h>
#include <utils/memutils.h>
#include <utils/plancache.h>
}

namespace pgexact {
namespace {

// SPI's read-only mode still lets a volatile function in the query write.
class ReadOnly {
 public:
  ReadOnly() : previous_(std::exchange(XactReadOnly, true)) {}
  ~ReadOnly() { XactReadOnly = previous_; }
  ReadOnly(const ReadOnly&) = delete;
  ReadOnly& operator=(const ReadOnly&) = delete;

 private:
  bool previous_;
};

// Null unless the plan is a single SELECT.
const CachedPlanSource* single_select(SPIPlanPtr plan) {
  const List* statements = SPI_plan_get_plan_sources(plan);
  if (list_length(statements) != 1) return nullptr;
  const auto* statement = static_cast<CachedPlanSource*>(linitial(statements));
  if (list_length(statement->query_list) != 1) return nullptr;
  const auto* query = static_cast<Query*>(linitial(statement->query_list));
  return query->commandType == CMD_SELECT ? statement : nullptr;
}

bool gives_the_same_rows(Node* query) {
  return !contain_volatile_functions(query) &&
         !any_node(query, [](Node* node) { return IsA(node, TableSampleClause); });
}

std::vector<Oid> types_in(TupleDesc columns) {
  std::vector<Oid> types(static_cast<size_t>(columns->natts));
  for (size_t i = 0; i < types.size(); ++i)
    types[i] = TupleDescAttr(columns, static_cast<int>(i))->atttypid;
  return types;
}

std::string type_name(Oid type) {
  return pg([&] { return format_type_be(type); });
}

}  // namespace

struct UserQuery::Receiver : DestReceiver {
  const UserQuery& query;
  const std::function<void(const QueryRow&)>& visit;
  OwnedContext row_memory;
  ToastReader toast;

  Receiver(const UserQuery& from, const std::function<void(const QueryRow&)>& to)
      : DestReceiver{receive, start, ignore, ignore, DestTuplestore}, query(from), visit(to) {}

  // The query was parsed afresh, and a name in it may mean something else by now.
  static void start(DestReceiver* base, int /*operation*/, TupleDesc columns) {
    entry([&] {
      const UserQuery& query = static_cast<Receiver*>(base)->query;
      if (types_in(columns) != query.types_)
        query.reject("Its columns' types changed during the call.");
    });
  }

  static bool receive(TupleTableSlot* slot, DestReceiver* base) {
    auto& self = *static_cast<Receiver*>(base);
    slot_getallattrs(slot);
    if (!self.row_memory.get()->isReset) MemoryContextReset(self.row_memory.get());
    entry([&] {
      const InContext for_row(self.row_memory.get());
      for (size_t i = 0; i < self.query.form_.keys; ++i) {
        if (slot->tts_isnull[i]) self.query.reject_null("key");
      }
      self.visit({slot->tts_values, slot->tts_isnull, self.toast});
    });
    return true;
  }

  static void ignore(DestReceiver* /*base*/) {}
};

UserQuery::UserQuery(Datum sql, const QueryForm& form, const KeyType& key_type)
    : sql_(as_query(read_text(sql))), form_(form), key_type_(key_type) {
  const CachedPlanSource* select = pg([&] {
    SPI_connect();
    return single_select(prepare_query(sql_.c_str()));
  });
  if (select == nullptr || select->resultDesc == nullptr)
    reject("It is not a single SELECT statement.");
  types_ = types_in(select->resultDesc);
  is_repeatable_ = pg([&] { return gives_the_same_rows(as<Node>(select->query_list)); });
  pg(SPI_finish);
  const size_t count = types_.size();
  if (count < form.least_columns || count > form.most_columns) {
    reject("It returns " + std::to_string(count) + (count == 1 ? " column." : " columns."),
           std::string("Select those, as in '") + form.example + "'.");
  }
  for (const Oid key : std::span(types_).first(form.keys)) {
    if (key_type.accepts(key)) continue;
    reject("Its key is of type " + type_name(key) + ", not " + type_name(key_type.oid()) + ".",
           "Name the key type in an extra first argument: NULL::" + type_name(key) + ".");
  }
}

void UserQuery::reject(std::string detail, std::string hint) const {
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE,
                 std::string(form_.argument) + " must be a query that returns " + form_.columns,
                 std::move(detail), std::move(hint)};
}

void UserQuery::reject_column(size_t column, std::string hint) const {
  constexpr std::array ordinals{"first", "second", "third", "fourth", "fifth"};
  reject(std::string("Its ") + ordinals.at(column) + " column is of type " +
             type_name(types_[column]) + ".",
         std::move(hint));
}

void UserQuery::reject_null(const std::string& what) const {
  throw SqlError{ERRCODE_NULL_VALUE_NOT_ALLOWED,
                 std::string(form_.argument) + " returned a NULL " + what};
}

void UserQuery::for_each(const std::function<void(const QueryRow&)>& visit) const {
  Receiver receiver(*this, visit);
  const ReadOnly read_only;
  const settings::ExactSearches exact;
  SPIExecuteOptions options{};
  options.read_only = true;
  options.dest = &receiver;
  pg([&] {
    SPI_connect();
    const int result = SPI_execute_extended(sql_.c_str(), &options);
    if (result < 0) elog(ERROR, "could not run query: %s", SPI_result_code_string(result));
    SPI_finish();
  });
  receiver.toast.close();
}

void UserQuery::blame(Datum key, SqlError& error) const {
  error.add_detail("The row has key " + key_type_.show(key) + " in " + form_.argument + ".");
}

}  // namespace pgexact
