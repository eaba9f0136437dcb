#include "worker/worker.h"

#include "worker/calibration.h"

namespace pgexact {
namespace {

std::list<DeviceQueue> queues_for(const Devices& devices) {
  std::list<DeviceQueue> queues;
  for (const std::unique_ptr<Device>& device : devices) queues.emplace_back(*device);
  return queues;
}

}  // namespace

Worker::Worker(OpenedDevices opened, size_t pinned_limit, std::string spill_folder)
    : devices_(std::move(opened.devices)),
      host_(std::move(opened.host)),
      queues_(queues_for(devices_)),
      host_queue_(host_ ? std::make_unique<DeviceQueue>(*host_) : nullptr),
      indexes_(queues_, host_queue_.get(), std::move(spill_folder)),
      pinned_(pinned_limit) {
  const Device& first = first_device();
  const size_t others = devices_.size() - 1;
  status_.version = ipc::protocol_version;
  status_.ready = 1;
  status_.device.assign(first.kind());
  status_.device_name.assign(first.name() +
                             (others > 0 ? " and " + std::to_string(others) + " more" : ""));
  status_.driver.assign(first.driver());
  status_.passed_over.assign(opened.passed_over);
  status_.pinned_limit = pinned_limit;
  for (std::unique_ptr<Device>& device : devices_) status_.device_limit += device->memory().limit();
}

GraphDevice& Worker::graphs() {
  GraphDevice* own = indexes_.placer().emptiest_device().device().graphs();
  return own != nullptr ? *own : *host().device().graphs();
}

void Worker::calibrate() {
  const Costs costs = measure_costs(queues_.front());
  const std::lock_guard lock(mutex_);
  status_.costs = costs;
}

void Worker::note_error(std::string_view error) {
  const std::lock_guard lock(mutex_);
  status_.error.assign(error);
}

ipc::Status Worker::status() {
  std::unique_lock lock(mutex_);
  ipc::Status status = status_;
  lock.unlock();
  status.pinned_bytes = pinned_.used();
  status.connections = connections;
  status.refusal = indexes_.placer().latest_refusal();
  for (DeviceQueue& queue : queues_) {
    status.device_bytes += queue.device().memory().used();
    queue.add_counts(status.queue);
  }
  if (host_queue_) host_queue_->add_counts(status.queue);
  return status;
}

}  // namespace pgexact
