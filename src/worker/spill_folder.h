// The folder that pgexact.spill_directory names, and whether its disk can take spill files.
// Thread-safe.
#pragma once

#include <atomic>
#include <string>

#include "ipc/protocol.h"

namespace pgexact {

class SpillFolder {
 public:
  // An empty path forbids spilling.
  explicit SpillFolder(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  // Why a file of this size cannot be made now; or else `none`.
  ipc::Shortage shortage_for(size_t bytes) const;
  // After an I/O error, new files are refused for ten minutes.
  void note_failure();

 private:
  const std::string path_;
  std::atomic<double> refused_until_ = 0;  // in monotonic_seconds()
};

}  // namespace pgexact
