// A core Job that lives in the worker. A step comes in two halves, so that the backend can read
// its next tile while the worker computes.
#pragma once

#include "core/job.h"
#include "ipc/client.h"

namespace pgexact::ipc {

class RemoteJob {
 public:
  RemoteJob(Client& client, const JobSpec& spec, const TaggedRows& queries);
  ~RemoteJob();
  RemoteJob(const RemoteJob&) = delete;
  RemoteJob& operator=(const RemoteJob&) = delete;

  void start(const Step& step);
  // Every query and row number in the result is in range. It lasts until the next step.
  StepResult finish();

 private:
  Client& client_;
  JobSpec spec_;
  size_t first_query_ = 0;
  size_t tile_rows_ = 0;
  std::vector<Match> matches_;
};

}  // namespace pgexact::ipc
