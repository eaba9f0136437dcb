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

  // Sends a fill and a step; either may be empty. Fills take turns at the halves of the input area,
  // so that one is put there while the worker takes the last.
  void start(const Fill& fill, const Step& step);
  // Where the rows of the next fill may be put beforehand, which spares them a copy.
  std::byte* next_rows();
  // Every query and row number in the result is in range. Its matches are put in `matches`, and its
  // values last until the next step.
  StepResult finish(std::vector<Match>& matches);
  void add_up(const GroupSums& request);

  const JobSpec& spec() const { return spec_; }
  size_t most_pairs() const { return most_pairs_; }

 private:
  void await_fill();

  Client& client_;
  JobSpec spec_;
  size_t most_pairs_;
  size_t queries_ = 0;
  size_t rows_ = 0;
  size_t next_start_ = 0;  // of the free half
};

}  // namespace pgexact::ipc
