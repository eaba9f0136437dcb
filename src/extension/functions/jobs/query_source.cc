#include "extension/functions/jobs/query_source.h"

#include "extension/functions/jobs/query_text.h"

extern "C" {
#include <access/xact.h>
#include <executor/spi.h>
#include <utils/builtins.h>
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
TupleDesc selected_columns(SPIPlanPtr plan) {
  const List* statements = SPI_plan_get_plan_sources(plan);
  if (list_length(statements) != 1) return nullptr;
  const auto* statement = static_cast<CachedPlanSource*>(linitial(statements));
  if (list_length(statement->query_list) != 1) return nullptr;
  const auto* query = static_cast<Query*>(linitial(statement->query_list));
  return query->commandType == CMD_SELECT ? statement->resultDesc : nullptr;
}

std::string type_name(Oid type) {
  return pg([&] { return format_type_be(type); });
}

}  // namespace

struct QuerySource::Receiver : DestReceiver {
  const QuerySource& source;
  const Visit& visit;
  OwnedContext row_memory;
  ToastReader toast;

  Receiver(const QuerySource& from, const Visit& to)
      : DestReceiver{receive, start, ignore, ignore, DestTuplestore}, source(from), visit(to) {}

  // The query was parsed afresh, and a name in it may mean something else by now.
  static void start(DestReceiver* base, int /*operation*/, TupleDesc columns) {
    entry([&] {
      const QuerySource& query = static_cast<Receiver*>(base)->source;
      const VectorType type = query.check_columns(columns);
      if (type.format != query.type_.format || type.element != query.type_.element) {
        query.reject("Its vector type changed during the call.");
      }
    });
  }

  static bool receive(TupleTableSlot* slot, DestReceiver* base) {
    entry([&] {
      auto& self = *static_cast<Receiver*>(base);
      self.row_memory.reset();
      const InContext for_row(self.row_memory.get());
      self.source.take_row(slot, self.toast, self.visit);
    });
    return true;
  }

  static void ignore(DestReceiver* /*base*/) {}
};

QuerySource::QuerySource(Datum sql, const char* argument, const KeyType& key_type)
    : sql_(as_query(read_text(sql))), argument_(argument), key_type_(key_type) {
  TupleDesc columns = pg([&] {
    SPI_connect();
    return selected_columns(prepare_query(sql_.c_str()));
  });
  if (columns == nullptr) reject("It is not a single SELECT statement.");
  type_ = check_columns(columns);
  pg(SPI_finish);
}

VectorType QuerySource::check_columns(TupleDesc columns) const {
  if (columns->natts != 2) {
    reject("It returns " + std::to_string(columns->natts) +
               (columns->natts == 1 ? " column." : " columns."),
           "Select the two, as in 'SELECT id, embedding FROM items'.");
  }
  const Oid key = TupleDescAttr(columns, 0)->atttypid;
  const Oid vector = TupleDescAttr(columns, 1)->atttypid;
  const std::optional<VectorType> type = vector_type(vector);
  if (!type) reject("Its second column is of type " + type_name(vector) + ".");
  if (!key_type_.accepts(key)) {
    reject("Its key is of type " + type_name(key) + ", not " + type_name(key_type_.oid()) + ".",
           "Name the key type in an extra first argument: NULL::" + type_name(key) + ".");
  }
  return *type;
}

void QuerySource::reject(std::string detail, std::string hint) const {
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE,
                 std::string(argument_) + " must be a query that returns (key, vector)",
                 std::move(detail), std::move(hint)};
}

void QuerySource::reject_null_key() const {
  throw SqlError{ERRCODE_NULL_VALUE_NOT_ALLOWED, std::string(argument_) + " returned a NULL key"};
}

void QuerySource::for_each(const Visit& visit) {
  Receiver receiver(*this, visit);
  const ReadOnly read_only;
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

void QuerySource::take_row(TupleTableSlot* slot, ToastReader& toast, const Visit& visit) const {
  pg([&] { slot_getallattrs(slot); });
  if (slot->tts_isnull[0]) reject_null_key();
  if (slot->tts_isnull[1]) return;
  const Datum key = slot->tts_values[0];
  Vector vector{};
  try {
    vector = read_vector(toast.fetch(slot->tts_values[1]), type_.format);
  } catch (SqlError& error) {
    blame(key, error);
    throw;
  }
  visit(key, vector);
}

void QuerySource::blame(Datum key, SqlError& error) const {
  add_detail(error, "The row has key " + key_type_.show(key) + " in " + argument_ + ".");
}

}  // namespace pgexact
