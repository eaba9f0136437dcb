// Answers one connection's requests about resident indexes.
#pragma once

#include "worker/transfer.h"

namespace pgexact {

class IndexRequests {
 public:
  IndexRequests(Residency& residency, Transfer& transfer)
      : residency_(residency), transfer_(transfer) {}

  ipc::Reply on(const ipc::ScanIndex& scan);
  ipc::Reply on(const ipc::UploadRows& upload);
  ipc::Reply on(const ipc::EvictIndex& evict);
  ipc::Reply on(const ipc::ListIndexes& list);

 private:
  Residency& residency_;
  Transfer& transfer_;
  std::unique_ptr<Residency::Lease> lease_;
};

}  // namespace pgexact
