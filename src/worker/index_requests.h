// Answers one connection's requests about resident indexes. The connection holds at most one lease,
// from a reply of `stale` until its upload ends, and may not scan meanwhile.
#pragma once

#include "worker/transfer.h"

namespace pgexact {

class IndexRequests {
 public:
  IndexRequests(ResidentIndexes& resident_indexes, Transfer& transfer, Pause pause)
      : indexes_(resident_indexes), transfer_(transfer), pause_(std::move(pause)) {}

  ipc::Reply on(const ipc::ScanIndex& scan);
  ipc::Reply on(const ipc::UploadRows& upload);
  ipc::Reply on(const ipc::ReadRows& read);
  ipc::Reply on(const ipc::EvictIndex& evict);
  ipc::Reply on(const ipc::ListIndexes& list);
  ipc::Reply on(const ipc::ListRecall& list);

 private:
  ResidentIndexes& indexes_;
  Transfer& transfer_;
  Pause pause_;
  std::optional<IndexLease> lease_;
};

}  // namespace pgexact
