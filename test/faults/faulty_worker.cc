// The worker, on devices that fail on demand. It is never installed.
//
// While the data directory has a file named "fault", its first word says what the devices do:
//   memory     every call runs out of memory
//   error      every call reports a device error
//   hang       every call waits for the file to change
//   slow       a pass for 1,000 candidates or more takes turns until the file changes
//   flip       the codes that go into a resident index are altered
//   blind      joins find no pairs
//   no_kernel  no codec can be scanned
// With "gpu_" before the word, the fault is only that of a stand-in for the host's GPU. With
// a number after it, it is only that device's.
#include <unistd.h>

#include <fstream>

#include "device/cpu/cpu_device.h"
#include "device/short/short_store.h"
#include "worker/server.h"

namespace pgexact {
namespace {

using Fault = std::function<std::string()>;

std::string fault_in_file(size_t device) {
  std::string word;
  size_t only = 0;
  std::ifstream file("fault");
  return file >> word >> only && only != device ? "" : word;
}

void misbehave(const Fault& fault) {
  while (fault() == "hang") usleep(10'000);
  if (fault() == "memory") throw OutOfDeviceMemory();
  if (fault() == "error") throw DeviceError("the device failed on demand");
}

class FaultyPart final : public IndexPart {
 public:
  FaultyPart(std::unique_ptr<IndexPart> real, Fault fault)
      : real_(std::move(real)), fault_(std::move(fault)) {}

  void grow(size_t slots) override {
    misbehave(fault_);
    real_->grow(slots);
  }
  void write(std::span<const uint32_t> slots, const EncodedRows& rows) override {
    misbehave(fault_);
    const EncodedBuffer altered(rows.size, rows.count);
    altered.space().store(rows);
    if (fault_() == "flip") *altered.space().codes ^= std::byte{1};
    real_->write(slots, altered.rows());
  }
  void read(std::span<const uint32_t> slots, RowSpace out) override { real_->read(slots, out); }
  void write_values(std::span<const uint32_t> slots, std::span<const uint64_t> values) override {
    real_->write_values(slots, values);
  }
  void read_values(std::span<const uint32_t> slots, std::span<uint64_t> out) override {
    real_->read_values(slots, out);
  }
  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    misbehave(fault_);
    for (; fault_() == "slow" && requests[0].wanted >= 1000; usleep(1000))
      requests[0].turn->yield_if_over();
    return real_->scan(requests);
  }
  HostPart* on_host() override { return real_->on_host(); }
  std::unique_ptr<ShortStore> make_short_store(const ShortCoder& coder) override {
    return real_->make_short_store(coder);
  }

 private:
  std::unique_ptr<IndexPart> real_;
  Fault fault_;
};

class FaultyDevice final : public Device, ScanDevice, JoinDevice, GraphDevice {
 public:
  FaultyDevice(std::unique_ptr<Device> real, Fault fault)
      : real_(std::move(real)), fault_(std::move(fault)) {}

  std::string kind() const override { return real_->kind(); }
  std::string name() const override { return real_->name(); }
  Budget& memory() override { return real_->memory(); }
  ScanDevice& scans() override { return *this; }
  JoinDevice& joins() override { return *this; }
  GraphDevice* graphs() override { return real_->graphs() != nullptr ? this : nullptr; }
  bool takes(Element element) const override { return real_->joins().takes(element); }
  ThreadPool& threads() override { return real_->joins().threads(); }
  ProjectionCosts projection_costs() const override { return real_->joins().projection_costs(); }
  std::shared_ptr<void> pin(std::span<std::byte> memory) override { return real_->pin(memory); }

  SliceLimits limits() const override { return real_->joins().limits(); }
  std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) override {
    misbehave(fault_);
    return real_->joins().make_block(spec);
  }
  std::optional<Effort> match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                              std::span<const double> cutoffs, const Nearest& nearest,
                              std::vector<Match>& out) override {
    misbehave(fault_);
    const std::optional<Effort> done =
        real_->joins().match(pairs, coefficients, cutoffs, nearest, out);
    if (fault_() == "blind") out.clear();
    return done;
  }
  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    misbehave(fault_);
    real_->joins().dense_sums(pairs, out);
  }
  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    misbehave(fault_);
    real_->joins().add_rows(block, groups, sums);
  }

  void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) override {
    misbehave(fault_);
    real_->graphs()->find_levels(graph, levels, pause);
  }
  void move(const Transitions& table, uint32_t steps, std::span<Machine> machines) override {
    misbehave(fault_);
    real_->graphs()->move(table, steps, machines);
  }

  PartLimits limits(const Codec& codec) const override {
    return fault_() == "no_kernel" ? PartLimits{} : real_->scans().limits(codec);
  }
  std::unique_ptr<IndexPart> make_part(const Codec& codec, size_t columns) override {
    return std::make_unique<FaultyPart>(real_->scans().make_part(codec, columns), fault_);
  }
  std::unique_ptr<IndexPart> make_split_part(const Codec& codec, size_t columns,
                                             Budget& host) override {
    return std::make_unique<FaultyPart>(real_->scans().make_split_part(codec, columns, host),
                                        fault_);
  }
  std::unique_ptr<IndexPart> make_spilled_part(const Codec& codec, size_t columns,
                                               const std::string& folder) override {
    return std::make_unique<FaultyPart>(real_->scans().make_spilled_part(codec, columns, folder),
                                        fault_);
  }

 private:
  std::unique_ptr<Device> real_;
  Fault fault_;
};

Devices made_faulty(Devices devices) {
  for (size_t i = 0; i < devices.size(); ++i) {
    devices[i] =
        std::make_unique<FaultyDevice>(std::move(devices[i]), [i] { return fault_in_file(i); });
  }
  return devices;
}

}  // namespace
}  // namespace pgexact

int main(int argc, char** argv) {
  using namespace pgexact;
  std::vector<DeviceKind> kinds = device_kinds();
  for (DeviceKind& kind : kinds) {
    kind.open = [open = kind.open](const Options& options) { return made_faulty(open(options)); };
  }
  if (const std::string word = fault_in_file(0); word.starts_with("gpu_")) {
    kinds[0].open = [word](const Options& /*options*/) {
      Devices devices;
      devices.push_back(std::make_unique<FaultyDevice>(std::make_unique<CpuDevice>(1),
                                                       [word] { return word.substr(4); }));
      return devices;
    };
    kinds.erase(kinds.begin() + 1, kinds.end() - 1);
  }
  serve(std::span(argv, static_cast<size_t>(argc)).subspan(1), kinds);
}
