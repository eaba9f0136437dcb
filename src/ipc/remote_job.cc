#include "ipc/remote_job.h"

namespace pgexact::ipc {

RemoteJob::RemoteJob(Client& client, const JobSpec& spec, WhenFull when_full)
    : client_(client), spec_(spec) {
  const Reply reply = client_.call(OpenJob{spec, when_full});
  require(reply.outcome == Outcome::done, "out of device memory", Cause::no_room);
  most_pairs_ = std::max<size_t>(1, reply.count);
}

RemoteJob::~RemoteJob() {
  try {
    if (client_.idle()) client_.tell(CloseJob{});
  } catch (const std::exception&) {
    // The client is left busy, so its owner drops it, which frees the job just as well.
  }
}

void RemoteJob::start(const Fill& fill, const Step& step) {
  if (!client_.idle()) client_.receive();
  queries_ = step.queries.count;
  rows_ = step.rows.count;
  Cursor input = client_.shared_area().input();
  input.put(fill.added.rows.bytes());
  input.put(fill.added.tags);
  input.put(step.cutoffs);
  client_.traffic.sent += input.used();
  client_.send(RunJob{fill.side,
                      fill.added.tags.empty() ? 0U : 1U,
                      {fill.first, fill.added.rows.count},
                      step.queries,
                      step.rows,
                      step.k,
                      step.rows_before,
                      fill.added.rows.all_cells()});
}

std::byte* RemoteJob::next_rows() {
  if (!client_.idle()) client_.receive();
  return client_.shared_area().input_area().data();
}

StepResult RemoteJob::finish() {
  const Reply reply = client_.receive();
  if (reply.outcome == Outcome::too_many) {
    require(queries_ * rows_ > max_step_matches, "a small step was refused");
    return {true};
  }
  Cursor output = client_.shared_area().output();
  StepResult result;
  if (gives_matches(spec_.output)) {
    matches_ = output.copy<Match>(reply.count);
    for (const Match& match : matches_) {
      require(match.query < queries_ && match.row < rows_, "match out of range");
    }
    result.matches = matches_;
  } else {
    require(reply.count == queries_ * rows_, "reply has the wrong size");
    result.values = output.take<float>(reply.count);
  }
  client_.traffic.received += output.used();
  return result;
}

void RemoteJob::add_up(const GroupSums& request) {
  if (!client_.idle()) client_.receive();
  Cursor input = client_.shared_area().input();
  input.put(request.labels);
  input.put<double>(request.sums);
  client_.traffic.sent += input.used();
  client_.call(AddUp{{request.first_query, request.labels.size()}, request.groups});
  std::ranges::copy(client_.shared_area().output().take<double>(request.sums.size()),
                    request.sums.begin());
  client_.traffic.received += request.sums.size_bytes();
}

}  // namespace pgexact::ipc
