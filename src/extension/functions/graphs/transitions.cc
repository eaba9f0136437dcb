// The apply_transitions table function. It holds the transitions, and a tile of rows at a time.
#include "extension/functions/arguments.h"
#include "extension/functions/graphs/placed_graphs.h"
#include "extension/functions/jobs/user_query.h"
#include "extension/monitor/progress.h"
#include "extension/pg/result_set.h"
#include "graph/transition_table.h"
#include "ipc/remote_graphs.h"

namespace pgexact {
namespace {

constexpr QueryForm machines_form{
    "rows_sql", "(key, state, flags)", 3, 3, 1, "SELECT id, state, flags FROM orders"};
constexpr QueryForm transitions_form{
    "transitions_sql",
    "(from_state, to_state, required, set_flags [, clear_flags])",
    4,
    5,
    0,
    "SELECT from_state, to_state, required, set_flags FROM rules ORDER BY priority"};

void require_integers(const UserQuery& query, size_t first_column) {
  for (size_t column = first_column; column < query.column_count(); ++column) {
    if (!is_integer(base_type(query.type_of(column))))
      query.reject_column(column, "States and flags are integers.");
  }
}

int32 state_in(const UserQuery& query, const QueryRow& row, size_t column) {
  if (row.nulls[column]) query.reject_null("state");
  const int64 state = DatumGetInt64(row.values[column]);
  if (std::in_range<int32>(state)) return static_cast<int32>(state);
  throw SqlError{ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                 "state " + std::to_string(state) + " is out of range for type integer"};
}

uint64_t flags_in(const UserQuery& query, const QueryRow& row, size_t column) {
  if (row.nulls[column]) query.reject_null("value of flags");
  return static_cast<uint64_t>(DatumGetInt64(row.values[column]));
}

TransitionTable read_transitions(const UserQuery& query) {
  std::vector<Transition> all;
  query.for_each([&](const QueryRow& row) {
    if (all.size() == max_transitions) {
      throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "transitions_sql cannot return more than " +
                                                         std::to_string(max_transitions) + " rows"};
    }
    try {
      all.push_back({state_in(query, row, 0), state_in(query, row, 1), flags_in(query, row, 2),
                     flags_in(query, row, 3),
                     query.column_count() == 5 ? flags_in(query, row, 4) : 0});
    } catch (SqlError& error) {
      error.add_detail("It is row " + std::to_string(all.size() + 1) + " of transitions_sql.");
      throw;
    }
  });
  return TransitionTable(std::move(all));
}

class Mover {
 public:
  Mover(const TransitionTable& table, size_t max_steps, const KeyType& key_type, ResultSet& result)
      : table_(table),
        max_steps_(max_steps),
        most_steps_(std::max<size_t>(1, max_machine_steps / (1 + table.longest_list() / 16))),
        keys_(key_type),
        result_(result) {}

  void add(Datum key, int32 state, uint64_t flags) {
    const std::optional<uint32_t> place = table_.place_of(state);
    if (!place) return;
    rows_.push_back(static_cast<uint32_t>(machines_.size()));
    machines_.push_back({flags, *place, 0});
    keys_.add(key);
    if (machines_.size() == std::min(most_steps_, ipc::max_sent_machines)) finish_tile();
  }

  // Most rows stop early, so the steps go in rounds that grow, over the rows that still move.
  void finish_tile() {
    for (size_t done = 0; !machines_.empty() && done < max_steps_;) {
      check_interrupts();
      const size_t steps =
          std::min({max_steps_ - done, 4 + 4 * done, most_steps_ / machines_.size()});
      run_on_graph_device(
          placement_,
          [&](const Costs& costs) {
            const size_t transitions = table_.view().moves.size();
            return transitions <= ipc::max_sent_transitions &&
                   cost::worker_moves_faster(costs, machines_.size(), std::min(steps, done + 1),
                                             transitions);
          },
          [&](GraphDevice& device) {
            device.move(table_.view(), static_cast<uint32_t>(steps), machines_);
          });
      done += steps;
      emit_those_under(done < max_steps_ ? done : SIZE_MAX);
    }
    machines_.clear();
    rows_.clear();
    keys_.clear();
  }

 private:
  void emit_those_under(size_t steps) {
    size_t kept = 0;
    for (size_t i = 0; i < machines_.size(); ++i) {
      const Machine machine = machines_[i];
      if (machine.steps >= steps) {
        machines_[kept] = machine;
        rows_[kept++] = rows_[i];
      } else if (machine.steps > 0) {
        result_.add({keys_[rows_[i]], Int32GetDatum(table_.state_at(machine.state)),
                     bigint_column(machine.flags),
                     Int32GetDatum(static_cast<int32>(machine.steps))});
      }
    }
    machines_.resize(kept);
  }

  const TransitionTable& table_;
  size_t max_steps_;
  size_t most_steps_;  // of all the machines of one round
  Placement placement_{Operation::apply_transitions};
  std::vector<Machine> machines_;
  std::vector<uint32_t> rows_;  // each machine's place in `keys_`
  KeyList keys_;
  ResultSet& result_;
};

}  // namespace

PGEXACT_FUNCTION(apply_transitions) {
  ResultSet result(fcinfo);
  const CallArguments call(fcinfo, 2, {"max_steps"});
  if (call.has_null()) return 0;
  const size_t max_steps = call.count(2, "max_steps", 0);
  const KeyType key_type(call.key_type());
  const UserQuery rows(call[0], machines_form, key_type);
  const UserQuery transitions(call[1], transitions_form, key_type);
  require_integers(rows, 1);
  require_integers(transitions, 0);
  Progress progress(Operation::apply_transitions, Phase::reading_rows);
  const TransitionTable table = read_transitions(transitions);
  Mover mover(table, max_steps, key_type, result);
  size_t count = 0;
  rows.for_each([&](const QueryRow& row) {
    int32 state = 0;
    uint64_t flags = 0;
    try {
      state = state_in(rows, row, 1);
      flags = flags_in(rows, row, 2);
    } catch (SqlError& error) {
      rows.blame(row.values[0], error);
      throw;
    }
    mover.add(row.values[0], state, flags);
    progress.set_rows_done(++count);
  });
  mover.finish_tile();
  return 0;
}

}  // namespace pgexact
