#include "extension/pg/ordered_tasks.h"

#include <atomic>
#include <deque>

#include "cost/cost_model.h"
#include "ipc/shared_area.h"
#include "util/stopwatch.h"

extern "C" {
#include <optimizer/optimizer.h>
#include <storage/proc.h>
#include <storage/shm_mq.h>
}

namespace pgexact {
namespace {

// Each worker sends its results through a queue of this size, and waits while that is full.
constexpr size_t queue_bytes = size_t{1} << 20;
// The backend computes no more results ahead of the one that it is waiting for.
constexpr size_t most_results_ahead = 4;

// A task's owner is one of these, or a worker's number plus 1.
constexpr int32_t unclaimed = 0;
constexpr int32_t leader = -1;

struct TaskCounts {
  size_t tasks;
  size_t inputs;
  size_t workers;
};

// What the processes share starts with the counts and the inputs' sizes. The rest follows.
struct SharedTasks {
  static size_t bytes(const TaskCounts& counts, std::span<const size_t> input_sizes) {
    size_t total = round_up(sizeof counts, 64) + round_up(input_sizes.size_bytes(), 64) +
                   round_up(counts.tasks * sizeof(int32_t), 64) + counts.workers * queue_bytes;
    for (const size_t size : input_sizes) total += round_up(size, 64);
    return total;
  }

  explicit SharedTasks(std::span<std::byte> area) {
    ipc::Cursor cursor(area);
    const TaskCounts counts = cursor.take<TaskCounts>(1)[0];
    for (const size_t size : cursor.take<size_t>(counts.inputs))
      inputs.push_back(cursor.take<std::byte>(size));
    owners = cursor.take<int32_t>(counts.tasks);
    queues = cursor.take<std::byte>(counts.workers * queue_bytes);
  }

  // Gives the task to `owner` unless it has one. Returns whose it is.
  int32_t claim(size_t task, int32_t owner) const {
    int32_t found = unclaimed;
    return std::atomic_ref(owners[task]).compare_exchange_strong(found, owner) ? owner : found;
  }
  shm_mq* queue(size_t worker) const { return as<shm_mq>(&queues[worker * queue_bytes]); }

  std::vector<Bytes> inputs;
  std::span<int32_t> owners;
  std::span<std::byte> queues;
};

void produce_afresh(const Produce& produce, size_t task, std::vector<std::byte>& result) {
  check_interrupts();
  const OwnedContext memory;
  const InContext briefly(memory.get());
  result.clear();
  produce(task, result);
}

bool consume_afresh(const OrderedTasks& tasks, size_t task, Bytes result) {
  const OwnedContext memory;
  const InContext briefly(memory.get());
  return tasks.consume(task, result);
}

// A worker's side. It ends when no task is left, or the backend wants no more.
void send_results(const SharedTasks& shared, dsm_segment* segment, const Produce& produce) {
  shm_mq_handle* queue = pg([&] {
    shm_mq* own = shared.queue(static_cast<size_t>(ParallelWorkerNumber));
    shm_mq_set_sender(own, MyProc);
    return shm_mq_attach(own, segment, nullptr);
  });
  const int32_t self = ParallelWorkerNumber + 1;
  std::vector<std::byte> result;
  const auto send = [&] { return shm_mq_send(queue, result.size(), result.data(), false, true); };
  for (size_t task = 0; task < shared.owners.size(); ++task) {
    if (shared.claim(task, self) != self) continue;
    produce_afresh(produce, task, result);
    if (pg(send) != SHM_MQ_SUCCESS) return;
  }
}

// The backend's side, from the launch on.
class Leader {
 public:
  // The tasks before `first` are done.
  Leader(const OrderedTasks& tasks, size_t first, size_t wanted)
      : tasks_(tasks), workers_(prepare(tasks, wanted)), shared_(workers_.shared()), next_(first) {
    std::ranges::fill(shared_.owners, unclaimed);
    std::ranges::fill(shared_.owners.first(first), leader);
    for (size_t worker = 0; worker < wanted; ++worker) {
      queues_.push_back(pg([&] {
        shm_mq_set_receiver(shm_mq_create(shared_.queue(worker), queue_bytes), MyProc);
        return shm_mq_attach(shared_.queue(worker), nullptr, nullptr);
      }));
    }
    const size_t launched = workers_.launch();
    pg([&] { elog(DEBUG1, "%s runs in %zu parallel workers", tasks.function, launched); });
  }

  void run() {
    for (size_t task = next_; task < tasks_.count && take(task);) ++task;
    for (; next_ < tasks_.count; ++next_) shared_.claim(next_, leader);
    // A worker that is still sending stops at this.
    for (shm_mq_handle* queue : queues_) pg([&] { shm_mq_detach(queue); });
    workers_.finish();
    workers_.close();
  }

 private:
  static ParallelWorkers prepare(const OrderedTasks& tasks, size_t wanted) {
    const TaskCounts counts{tasks.count, tasks.inputs.size(), wanted};
    std::vector<size_t> sizes(counts.inputs);
    std::ranges::transform(tasks.inputs, sizes.begin(), &Bytes::size);
    ParallelWorkers workers(tasks.function, static_cast<int>(wanted),
                            SharedTasks::bytes(counts, sizes));
    ipc::Cursor cursor(workers.shared());
    cursor.put(std::span(&counts, 1));
    cursor.put<size_t>(sizes);
    for (const Bytes input : tasks.inputs) cursor.put(input);
    return workers;
  }

  // Consumes a task's result, and works on later tasks while a worker is still at that one.
  bool take(size_t task) {
    next_ = std::max(next_, task);
    const int32_t owner = shared_.claim(task, leader);
    if (owner == leader) {
      if (own_results_.empty()) work_ahead();
      const bool goes_on = consume_afresh(tasks_, task, own_results_.front());
      spare_ = std::move(own_results_.front());
      own_results_.pop_front();
      return goes_on;
    }
    for (;;) {
      const bool has_other_work = own_results_.size() < most_results_ahead && next_ < tasks_.count;
      Size size = 0;
      void* data = nullptr;
      const shm_mq_result result = pg([&] {
        return shm_mq_receive(queues_[static_cast<size_t>(owner - 1)], &size, &data,
                              has_other_work);
      });
      if (result == SHM_MQ_SUCCESS)
        return consume_afresh(tasks_, task, {as<std::byte>(data), size});
      if (result == SHM_MQ_DETACHED) raise_workers_error();
      work_ahead();
    }
  }

  void work_ahead() {
    while (next_ < tasks_.count && shared_.claim(next_, leader) != leader) ++next_;
    if (next_ < tasks_.count)
      produce_afresh(tasks_.produce, next_++, own_results_.emplace_back(std::move(spare_)));
  }

  [[noreturn]] void raise_workers_error() {
    for (shm_mq_handle* queue : queues_) pg([&] { shm_mq_detach(queue); });
    workers_.finish();
    throw SqlError{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "lost connection to parallel worker"};
  }

  const OrderedTasks& tasks_;
  ParallelWorkers workers_;
  SharedTasks shared_;
  std::vector<shm_mq_handle*> queues_;
  size_t next_;  // the first task that the backend has neither computed nor found taken
  std::deque<std::vector<std::byte>> own_results_;
  std::vector<std::byte> spare_;
};

}  // namespace

void run_in_order(const OrderedTasks& tasks) {
  std::vector<std::byte> result;
  double seconds = 0;
  for (size_t task = 0; task < tasks.count; ++task) {
    const size_t left = tasks.count - task;
    const bool is_timed = seconds > cost::launch_time(parallel_setup_cost) / 4;
    if (is_timed || tasks.seconds_each > 0) {
      const double each = is_timed ? seconds / static_cast<double>(task) : tasks.seconds_each;
      const double ahead = each * static_cast<double>(left);
      const size_t most = std::min(tasks.most_workers, left - 1);
      if (const size_t count = cost::pass_workers(ahead, most, parallel_setup_cost))
        return Leader(tasks, task, count).run();
    }
    const Stopwatch producing;
    produce_afresh(tasks.produce, task, result);
    seconds += producing.seconds();
    if (!consume_afresh(tasks, task, result)) return;
  }
}

void serve_tasks(dsm_segment* segment, shm_toc* contents,
                 void (*work)(std::span<const Bytes>, const Serve&)) {
  run_parallel_share(contents, [&](std::span<std::byte> area) {
    entry([&] {
      const SharedTasks shared(area);
      work(shared.inputs, [&](const Produce& produce) { send_results(shared, segment, produce); });
    });
  });
}

}  // namespace pgexact
