#include "ipc/remote_job.h"

namespace pgexact::ipc {

RemoteJob::RemoteJob(Client& client, const JobSpec& spec, const TaggedRows& queries)
    : client_(client), spec_(spec) {
  client_.call(OpenJob{spec});
  const bool tagged = !queries.tags.empty();
  const size_t step = max_tile_bytes / (spec.shape.row_bytes() + sizeof(int64_t));
  for (size_t done = 0; done < queries.rows.count; done += step) {
    const size_t count = std::min(step, queries.rows.count - done);
    Cursor input = client_.segment().input();
    input.put(queries.rows.slice({done, count}).bytes());
    if (tagged) input.put(queries.tags.subspan(done, count));
    client_.traffic.sent += input.used();
    client_.call(AddQueries{count, tagged ? 1U : 0U});
  }
}

RemoteJob::~RemoteJob() {
  try {
    if (client_.idle()) client_.tell(CloseJob{});
  } catch (const std::exception&) {
    // The client is left busy, so its owner drops it, which frees the job just as well.
  }
}

void RemoteJob::start(const Step& step) {
  const Rows& rows = step.tile.rows;
  first_query_ = step.first_query;
  if (rows.count > 0) tile_rows_ = rows.count;
  Cursor input = client_.segment().input();
  input.put(rows.bytes());
  input.put(step.tile.tags);
  input.put(step.cutoffs);
  client_.traffic.sent += input.used();
  client_.send(RunStep{rows.count, step.tile.tags.empty() ? 0U : 1U, step.first_query, step.k,
                       step.rows_before});
}

StepResult RemoteJob::finish() {
  const Reply reply = client_.receive();
  const size_t end = reply.position;
  require(end > first_query_ && end <= spec_.queries, "reply covers the wrong queries");
  Cursor output = client_.segment().output();
  StepResult result{end};
  if (spec_.output == Output::neighbours) {
    // Copied first, so that what is checked cannot change afterwards.
    const std::span<const Match> matches = output.take<Match>(reply.count);
    matches_.assign(matches.begin(), matches.end());
    for (const Match& match : matches_) {
      require(match.query >= first_query_ && match.query < end && match.row < tile_rows_,
              "match out of range");
    }
    result.matches = matches_;
  } else {
    require(reply.count == (end - first_query_) * tile_rows_, "reply has the wrong size");
    result.values = output.take<float>(reply.count);
  }
  client_.traffic.received += output.used();
  return result;
}

}  // namespace pgexact::ipc
