// Answers one connection's requests about resident indexes.
#pragma once

#include "worker/transfer.h"

namespace pgexact {

class IndexRequests {
 public:
  IndexRequests(Residency& residency, Transfer& transfer, Pause pause)
      : residency_(residency), transfer_(transfer), pause_(std::move(pause)) {}

  ipc::Reply on(const ipc::ScanIndex& scan);
  ipc::Reply on(const ipc::UploadRows& upload);
  ipc::Reply on(const ipc::ReadRows& read);
  ipc::Reply on(const ipc::EvictIndex& evict);
  ipc::Reply on(const ipc::ListIndexes& list);

 private:
  Residency& residency_;
  Transfer& transfer_;
  Pause pause_;
  std::unique_ptr<Residency::Lease> lease_;
};

}  // namespace pgexact
