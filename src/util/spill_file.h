// Memory that the kernel can take back: a mapped file with no name, so that nothing is left of it
// after a crash, and no backup tool sees it.
//
// Its blocks are allocated as it grows, and it never takes the disk's last free space. A page that
// the disk fails to read or write does not end the process: the file then reads as zeros, and
// check() throws. Any thread may touch the bytes, and any may call the last two methods.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>

namespace pgexact {

struct SpillFileError : std::runtime_error {
  SpillFileError() : std::runtime_error("I/O error on a file in pgexact.spill_directory") {}
};

class SpillFile {
 public:
  // The bytes that a new file in the folder may take; empty if no file can be made there.
  static std::optional<size_t> room_in(const std::string& folder);
  // Whether the folder's disk has become so full that spill files should give their space back.
  static bool is_disk_nearly_full(const std::string& folder);

  // This and grow() throw std::bad_alloc if they fail.
  explicit SpillFile(const std::string& folder);
  ~SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  // To at least this size, with zeros. The address may change.
  void grow(size_t bytes);
  std::byte* data() const { return data_; }

  // Scattered reads fetch single pages from the disk, and others read ahead.
  void expect_scattered_reads(bool are_scattered);
  // Throws SpillFileError once the disk has failed. Call it after reading and before trusting what
  // was read: a page that could not be written may be dropped and read back wrong.
  void check();

  struct Mapping;  // what the signal handler knows of a file

 private:
  Mapping& mapping_;
  int fd_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::mutex reading_;
  bool are_reads_scattered_ = false;
};

}  // namespace pgexact
