// Answers one connection's requests about its job.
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
  std::array<bool, 2> tagged_{};  // by side
};

}  // namespace pgexact
