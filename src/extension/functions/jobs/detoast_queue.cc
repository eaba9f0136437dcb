#include "extension/functions/jobs/detoast_queue.h"

#include "extension/functions/jobs/row_store.h"
#include "extension/offload/placement.h"
#include "extension/pg/ordered_tasks.h"
#include "extension/types/values.h"

extern "C" {
#include <access/detoast.h>
#include <utils/lsyscache.h>
}

namespace pgexact {
namespace {

// Several tasks' results fit a worker's queue, and the cache of the core that makes them.
constexpr size_t bytes_per_task = size_t{128} << 10;
// Larger than any vector, even as text.
constexpr size_t largest_value = size_t{1} << 20;
// About 170,000 TOAST pointers, which take fifty times as long to fetch as workers take to start.
constexpr size_t most_stored_bytes = size_t{4} << 20;

void append_value(const varlena* value, std::vector<std::byte>& to) {
  const auto* bytes = as<const std::byte>(value);
  to.insert(to.end(), bytes, bytes + VARSIZE_ANY(value));
  to.resize(MAXALIGN(to.size()));
}

// Another core may have written them, and the CPU's own prefetching stops at each page.
template <class Use>
void for_each_value(Bytes values, Use&& use) {
  constexpr size_t bytes_ahead = 8192;
  constexpr size_t line_bytes = 64;
  for (size_t at = 0, fetched = 0; at < values.size(); at += MAXALIGN(VARSIZE_ANY(&values[at]))) {
    for (; fetched < std::min(at + bytes_ahead, values.size()); fetched += line_bytes)
      __builtin_prefetch(&values[fetched], 0, 2);
    use(PointerGetDatum(&values[at]));
  }
}

// The inputs are the stored values, and where each task's start and the last one's end.
void detoast_task(std::span<const Bytes> inputs, size_t task, ToastReader& toast,
                  std::vector<std::byte>& result) {
  const auto* starts = as<const size_t>(inputs[1].data());
  for_each_value(inputs[0].subspan(starts[task], starts[task + 1] - starts[task]),
                 [&](Datum value) { append_value(detoast(toast.fetch(value)), result); });
}

}  // namespace

extern "C" PGDLLEXPORT void pgexact_detoast_main(dsm_segment* segment, shm_toc* contents) {
  serve_tasks(segment, contents, [](std::span<const Bytes> inputs, const Serve& serve) {
    ToastReader toast;
    serve([&](size_t task, auto& result) { detoast_task(inputs, task, toast, result); });
    toast.close();
  });
}

bool DetoastQueue::add(Datum key, Datum value) {
  const auto* stored = as<const varlena>(DatumGetPointer(value));
  const bool is_plain = !VARATT_IS_EXTERNAL(stored) && !VARATT_IS_COMPRESSED(stored);
  if (is_plain && stored_.empty()) return false;
  const size_t bytes = pg([&] { return toast_raw_datum_size(value); });
  if (bytes > largest_value || !suits_workers(stored)) {
    flush();
    return false;
  }
  if (stored_.empty() || task_bytes_ >= bytes_per_task) {
    task_starts_.push_back(stored_.size());
    task_bytes_ = 0;
  }
  task_bytes_ += bytes;
  append_value(stored, stored_);
  keys_.add(key);
  if (stored_.size() >= std::min(most_stored_bytes, batch_memory() / 8)) flush();
  return true;
}

// A worker can follow no pointer into this backend's memory or its temporary tables.
bool DetoastQueue::suits_workers(const varlena* value) {
  if (!VARATT_IS_EXTERNAL_ONDISK(value)) return !VARATT_IS_EXTERNAL(value);
  varatt_external pointer{};
  VARATT_EXTERNAL_GET_POINTER(pointer, value);
  if (pointer.va_toastrelid == shared_table_) return true;
  if (pg([&] { return get_rel_persistence(pointer.va_toastrelid); }) == RELPERSISTENCE_TEMP)
    return false;
  shared_table_ = pointer.va_toastrelid;
  return true;
}

void DetoastQueue::flush() {
  if (stored_.empty()) return;
  task_starts_.push_back(stored_.size());
  const std::vector<Bytes> inputs{stored_, std::as_bytes(std::span(task_starts_))};
  ToastReader toast;
  size_t row = 0;
  run_in_order({"pgexact_detoast_main", most_job_helpers(), inputs, task_starts_.size() - 1,
                [&](size_t task, auto& result) { detoast_task(inputs, task, toast, result); },
                [&](size_t /*task*/, Bytes values) {
                  for_each_value(values, [&](Datum value) { visit_(keys_[row++], value); });
                  return true;
                }});
  toast.close();
  keys_.clear();
  stored_.clear();
  task_starts_.clear();
}

}  // namespace pgexact
