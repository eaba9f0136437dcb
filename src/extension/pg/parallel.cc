#include "extension/pg/parallel.h"

extern "C" {
#include <access/xact.h>
#include <executor/instrument.h>
#include <optimizer/cost.h>
#include <utils/snapmgr.h>
}

namespace pgexact {
namespace {

enum SharedKey : uint64 { size_key = 1, shared_key, usage_key };

struct WorkerUsage {
  BufferUsage buffers;
  WalUsage wal;
};

WorkerUsage& usage_in(shm_toc* contents, int worker) {
  return static_cast<WorkerUsage*>(shm_toc_lookup(contents, usage_key, false))[worker];
}

}  // namespace

size_t most_parallel_workers() {
  const bool may_launch = IsUnderPostmaster && !IsParallelWorker() && ActiveSnapshotSet();
  return may_launch ? static_cast<size_t>(max_parallel_workers_per_gather) : 0;
}

ParallelWorkers::ParallelWorkers(const char* function, int wanted, size_t shared_bytes) {
  const std::array<std::pair<SharedKey, size_t>, 3> chunks{
      {{size_key, sizeof shared_bytes},
       {usage_key, static_cast<size_t>(wanted) * sizeof(WorkerUsage)},
       {shared_key, shared_bytes}}};
  pg([&] {
    EnterParallelMode();
    context_ = CreateParallelContext("pgexact", function, wanted);
    for (const auto& [key, bytes] : chunks) shm_toc_estimate_chunk(&context_->estimator, bytes);
    shm_toc_estimate_keys(&context_->estimator, chunks.size());
    InitializeParallelDSM(context_);
    for (const auto& [key, bytes] : chunks)
      shm_toc_insert(context_->toc, key, shm_toc_allocate(context_->toc, bytes));
    *static_cast<size_t*>(shm_toc_lookup(context_->toc, size_key, false)) = shared_bytes;
    for (int i = 0; i < wanted; ++i) usage_in(context_->toc, i) = {};
    shared_ = {static_cast<std::byte*>(shm_toc_lookup(context_->toc, shared_key, false)),
               shared_bytes};
  });
}

size_t ParallelWorkers::launch() {
  pg([&] { LaunchParallelWorkers(context_); });
  return static_cast<size_t>(context_->nworkers_launched);
}

void ParallelWorkers::finish() {
  pg([&] {
    WaitForParallelWorkersToFinish(context_);
    for (int i = 0; i < context_->nworkers_launched; ++i) {
      WorkerUsage& usage = usage_in(context_->toc, i);
      InstrAccumParallelQuery(&usage.buffers, &usage.wal);
    }
  });
}

void ParallelWorkers::close() {
  pg([&] {
    DestroyParallelContext(context_);
    ExitParallelMode();
  });
}

std::span<std::byte> begin_parallel_share(shm_toc* contents) {
  InstrStartParallelQuery();
  return {static_cast<std::byte*>(shm_toc_lookup(contents, shared_key, false)),
          *static_cast<size_t*>(shm_toc_lookup(contents, size_key, false))};
}

void end_parallel_share(shm_toc* contents) {
  WorkerUsage& usage = usage_in(contents, ParallelWorkerNumber);
  InstrEndParallelQuery(&usage.buffers, &usage.wal);
}

}  // namespace pgexact
