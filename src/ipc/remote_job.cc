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

void RemoteJob::await_fill() {
  if (!client_.idle()) client_.receive();
}

void RemoteJob::start(const Fill& fill, const Step& step) {
  if (step.queries.count > 0) {
    await_fill();
    next_start_ = 0;
  }
  queries_ = step.queries.count;
  rows_ = step.rows.count;
  const size_t start = std::exchange(next_start_, input_bytes / 2 - next_start_);
  Cursor input(client_.shared_area().input_area().subspan(start));
  input.put(fill.added.rows.bytes());
  input.put(fill.added.tags);
  input.put(step.cutoffs);
  client_.traffic.sent += input.used();
  await_fill();
  client_.send(RunJob{fill.side,
                      fill.added.tags.empty() ? 0U : 1U,
                      {fill.first, fill.added.rows.count},
                      step.queries,
                      step.rows,
                      step.k,
                      step.rows_before,
                      fill.added.rows.all_cells(),
                      fill.copied,
                      start});
}

std::byte* RemoteJob::next_rows() { return &client_.shared_area().input_area()[next_start_]; }

StepResult RemoteJob::finish(std::vector<Match>& matches) {
  const Reply reply = client_.receive();
  if (reply.outcome == Outcome::too_many) {
    require(queries_ * rows_ > max_step_matches, "a small step was refused");
    return {true};
  }
  Cursor output = client_.shared_area().output();
  StepResult result;
  if (gives_matches(spec_.output)) {
    const std::span<const Match> shared = output.take<Match>(reply.count);
    matches.assign(shared.begin(), shared.end());
    for (const Match& match : matches) {
      require(match.query < queries_ && match.row < rows_, "match out of range");
    }
    result.matches = matches;
  } else {
    require(reply.count == queries_ * rows_, "reply has the wrong size");
    result.values = output.take<float>(reply.count);
  }
  client_.traffic.received += output.used();
  return result;
}

void RemoteJob::add_up(const GroupSums& request) {
  await_fill();
  client_.shared_area().input().put(request.labels);
  const std::span sums = client_.shared_area().output().take<double>(request.sums.size());
  std::ranges::copy(request.sums, sums.begin());
  client_.traffic.sent += request.labels.size_bytes() + sums.size_bytes();
  client_.call(AddUp{{request.first_query, request.labels.size()}, request.groups});
  std::ranges::copy(sums, request.sums.begin());
  client_.traffic.received += request.sums.size_bytes();
}

}  // namespace pgexact::ipc
