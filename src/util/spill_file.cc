#include "util/spill_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "util/memory.h"
#include "util/range.h"

namespace pgexact {

struct SpillFile::Mapping {
  std::atomic<bool> is_taken;
  std::atomic<std::byte*> start;  // null while the mapping moves
  std::atomic<size_t> bytes;
  std::atomic<bool> has_failed;
};

namespace {

// A fixed table, since a signal handler can take no lock.
constexpr size_t most_spill_files = 4096;
std::array<SpillFile::Mapping, most_spill_files> spill_mappings;

// The kernel raises SIGBUS when the disk fails to supply a mapped page. Zeros then take the place
// of the whole file, and the instruction is repeated. Any other SIGBUS ends the process as usual.
void on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  const auto* address = static_cast<std::byte*>(fault->si_addr);
  for (SpillFile::Mapping& mapping : spill_mappings) {
    std::byte* start = mapping.start;
    const size_t bytes = mapping.bytes;
    if (start == nullptr || address < start || address >= start + bytes || start != mapping.start)
      continue;
    mapping.has_failed = true;
    if (mmap(start, bytes, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

SpillFile::Mapping& take_mapping() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  for (SpillFile::Mapping& mapping : spill_mappings) {
    if (mapping.is_taken.exchange(true)) continue;
    mapping.has_failed = false;
    return mapping;
  }
  throw OutOfDeviceMemory();
}

// A server that runs out of disk for its WAL stops. So files leave a tenth of the disk free, or 8
// GB if that is less, and give way once half of that has gone.
size_t kept_free(const struct statvfs& disk) {
  return std::min<size_t>(disk.f_blocks * disk.f_frsize / 10, size_t{8} << 30);
}

size_t room_beside(int fd) {
  struct statvfs disk {};
  if (fstatvfs(fd, &disk) != 0) return 0;
  const size_t free = disk.f_bavail * disk.f_frsize;
  return free - std::min(free, kept_free(disk));
}

}  // namespace

std::optional<size_t> SpillFile::room_in(const std::string& folder) try {
  return room_beside(SpillFile(folder).fd_);
} catch (const OutOfDeviceMemory&) {
  return std::nullopt;
}

bool SpillFile::is_disk_nearly_full(const std::string& folder) {
  struct statvfs disk {};
  return statvfs(folder.c_str(), &disk) == 0 && disk.f_bavail * disk.f_frsize < kept_free(disk) / 2;
}

SpillFile::SpillFile(const std::string& folder)
    : mapping_(take_mapping()),
      fd_(open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) {
  if (fd_ >= 0) return;
  mapping_.is_taken = false;
  throw OutOfDeviceMemory();
}

SpillFile::~SpillFile() {
  mapping_.start = nullptr;
  mapping_.is_taken = false;
  if (data_ != nullptr) munmap(data_, size_);
  close(fd_);
}

void SpillFile::grow(size_t bytes) {
  if (bytes <= size_) return;
  check();
  const size_t added = round_up(bytes, huge_page_bytes) - size_;
  if (added > room_beside(fd_) ||
      posix_fallocate(fd_, static_cast<off_t>(size_), static_cast<off_t>(added)) != 0) {
    throw OutOfDeviceMemory();
  }
  mapping_.start = nullptr;
  void* place = data_ != nullptr ? mremap(data_, size_, size_ + added, MREMAP_MAYMOVE)
                                 : mmap(nullptr, added, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0);
  if (place != MAP_FAILED) {
    data_ = static_cast<std::byte*>(place);
    size_ += added;
  }
  mapping_.bytes = size_;
  mapping_.start = data_;
  if (place == MAP_FAILED) throw std::bad_alloc();
  madvise(data_, size_, MADV_DONTDUMP);
}

void SpillFile::expect_scattered_reads(bool are_scattered) {
  const std::lock_guard lock(reading_);
  if (std::exchange(are_reads_scattered_, are_scattered) != are_scattered)
    madvise(data_, size_, are_scattered ? MADV_RANDOM : MADV_NORMAL);
}

// The range is past the file's end, so the call waits for nothing. It reports the whole file's
// write errors all the same, and each only once.
void SpillFile::check() {
  const std::lock_guard lock(reading_);
  if (sync_file_range(fd_, static_cast<off_t>(size_), 1, SYNC_FILE_RANGE_WAIT_AFTER) != 0 &&
      errno != ENOSYS) {
    mapping_.has_failed = true;
  }
  if (mapping_.has_failed) throw SpillFileError();
}

}  // namespace pgexact
