// Answers one connection's requests about its job.
#pragma once

#include <optional>

#include "core/job.h"
#include "worker/transfer.h"

namespace pgexact {

class JobRequests {
 public:
  JobRequests(Worker& worker, Transfer& transfer, Pause pause)
      : worker_(worker), transfer_(transfer), pause_(std::move(pause)) {}

  ipc::Reply on(const ipc::OpenJob& open);
  ipc::Reply on(const ipc::AddQueries& add);
  ipc::Reply on(const ipc::RunStep& run);
  std::nullopt_t on(const ipc::CloseJob& close);

 private:
  TaggedRows take_rows(ipc::Cursor& input, size_t count, bool tagged);

  Worker& worker_;
  Transfer& transfer_;
  Pause pause_;
  std::optional<Job> job_;
  bool tagged_ = false;
};

}  // namespace pgexact
