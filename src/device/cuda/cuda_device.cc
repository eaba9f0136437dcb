#include "device/cuda/cuda_device.h"

#include "device/cuda/resources.h"

namespace pgexact::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, const cudaDeviceProp& gpu, size_t memory_limit, size_t threads)
      : ordinal_(ordinal),
        name_(gpu.name),
        pool_(threads),
        memory_(memory_limit),
        scans_(make_scans(ordinal, memory_)),
        joins_(make_joins(ordinal, memory_, pool_)),
        graphs_(make_graphs(ordinal, memory_)) {}

  std::string kind() const override { return "cuda"; }
  std::string name() const override { return name_; }
  std::string driver() const override {
    int version = 0;
    check(cudaDriverGetVersion(&version));
    return "for CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  }
  Budget& memory() override { return memory_; }
  ScanDevice& scans() override { return *scans_; }
  JoinDevice& joins() override { return *joins_; }
  GraphDevice* graphs() override { return graphs_.get(); }

  std::shared_ptr<void> pin(std::span<std::byte> memory) override {
    check(cudaSetDevice(ordinal_));
    if (cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterPortable) != cudaSuccess) {
      cudaGetLastError();
      return nullptr;
    }
    return {memory.data(), [](void* data) { cudaHostUnregister(data); }};
  }

 private:
  int ordinal_;
  std::string name_;
  ThreadPool pool_;
  Budget memory_;
  std::unique_ptr<ScanDevice> scans_;
  std::unique_ptr<JoinDevice> joins_;
  std::unique_ptr<GraphDevice> graphs_;
};

bool new_enough(const cudaDeviceProp& gpu) { return gpu.major * 10 + gpu.minor >= 75; }

}  // namespace

std::vector<size_t> usable_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  std::vector<size_t> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp gpu{};
    if (cudaGetDeviceProperties(&gpu, ordinal) == cudaSuccess && new_enough(gpu))
      gpus.push_back(static_cast<size_t>(ordinal));
  }
  if (gpus.empty()) throw DeviceError("no CUDA device has compute capability 7.5 or newer");
  return gpus;
}

std::unique_ptr<Device> open_device(int ordinal, size_t memory_limit, size_t threads) try {
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, ordinal));
  if (!new_enough(gpu)) {
    throw DeviceError(std::string(gpu.name) + " is older than compute capability 7.5");
  }
  check(cudaSetDevice(ordinal));
  // The pool keeps this much freed memory, so that most jobs allocate without calling the driver.
  uint64_t kept = uint64_t{1} << 30;
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetDefaultMemPool(&pool, ordinal));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return std::make_unique<CudaDevice>(ordinal, gpu, memory_limit > 0 ? memory_limit : free / 10 * 9,
                                      threads);
} catch (const OutOfDeviceMemory& error) {
  throw DeviceError(error.what());
}

}  // namespace pgexact::cuda
