// PostgreSQL's parallel workers, for one piece of work that they share with this backend. Call
// close() at the end; after an error, the abort stops them.
#pragma once

#include <span>

#include "extension/pg/boundary.h"

extern "C" {
#include <access/parallel.h>
}

namespace pgexact {

// How many this backend may launch now.
size_t most_parallel_workers();

class ParallelWorkers {
 public:
  // Each will run the library's function of that name, which must call run_parallel_share(). They
  // share so many bytes, aligned to 8.
  ParallelWorkers(const char* function, int wanted, size_t shared_bytes);

  std::span<std::byte> shared() const { return shared_; }
  // Returns how many there are, which may be none.
  size_t launch();
  // Waits for them, and adds their use of buffers and WAL to this backend's.
  void finish();
  void close();

 private:
  ParallelContext* context_ = nullptr;
  std::span<std::byte> shared_;
};

std::span<std::byte> begin_parallel_share(shm_toc* contents);
void end_parallel_share(shm_toc* contents);

// In a worker. `work` takes the shared bytes, and may raise a PostgreSQL error.
template <class Work>
void run_parallel_share(shm_toc* contents, Work work) {
  static_assert(std::is_trivially_destructible_v<Work>);
  work(begin_parallel_share(contents));
  end_parallel_share(contents);
}

}  // namespace pgexact
