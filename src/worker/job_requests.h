// Answers one connection's requests about its job, on that connection's thread. It has at most one
// job, and checks each request against it: one out of range throws ConnectionError.
#pragma once

#include <optional>

#include "jobs/job.h"
#include "worker/transfer.h"

namespace pgexact {

class JobRequests {
 public:
  JobRequests(Worker& worker, Transfer& transfer, Pause pause)
      : worker_(worker), transfer_(transfer), pause_(std::move(pause)) {}

  ipc::Reply on(const ipc::OpenJob& open);
  ipc::Reply on(const ipc::RunJob& run);
  ipc::Reply on(const ipc::AddUp& add);
  std::nullopt_t on(const ipc::CloseJob& close);

 private:
  void fill(const ipc::RunJob& run, ipc::Cursor& input);

  Worker& worker_;
  Transfer& transfer_;
  Pause pause_;
  std::optional<Job> job_;
  std::array<bool, 2> tagged_{};        // by side
  std::vector<std::byte> sparse_rows_;  // a copy, so that the backend cannot change checked lengths
};

}  // namespace pgexact
