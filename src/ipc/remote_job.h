// A Job that lives in the worker. start() and finish() are separate, so that the backend can read
// its next rows while the worker computes.
//
// A Client has one job at a time, and must outlive it. Every failure throws ConnectionError.
#pragma once

#include "ipc/client.h"
#include "jobs/job.h"

namespace pgexact::ipc {

class RemoteJob {
 public:
  // Throws ConnectionError with the cause no_room if the device cannot hold that much.
  RemoteJob(Client& client, const JobSpec& spec, WhenFull when_full);
  ~RemoteJob();
  RemoteJob(const RemoteJob&) = delete;
  RemoteJob& operator=(const RemoteJob&) = delete;

  // Sends a fill and a step; either may be empty. First waits for a fill that is under way.
  void start(const Fill& fill, const Step& step);
  // Where the rows of the next fill may be put beforehand, which spares them a copy.
  std::byte* next_rows();
  // Every query and row number in the result is in range. It lasts until the next step.
  StepResult finish();
  void add_up(const GroupSums& request);

  const JobSpec& spec() const { return spec_; }
  size_t most_pairs() const { return most_pairs_; }

 private:
  Client& client_;
  JobSpec spec_;
  size_t most_pairs_;
  size_t queries_ = 0;
  size_t rows_ = 0;
  std::vector<Match> matches_;
};

}  // namespace pgexact::ipc
