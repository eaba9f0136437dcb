// The worker, on devices that fail on demand. It is never installed.
//
// While the data directory has a file named "fault", its first word says what every call of a
// device does: "memory" runs out, "error" reports a device error, "hang" waits for the file to
// change, and "flip" alters the codes that go into a copy of an index. With "gpu_" before
// the word, the fault is that of the host's only GPU, and "gpu_blind" makes it find no pairs.
#include <unistd.h>

#include <fstream>

#include "device/cpu/cpu_device.h"
#include "worker/server.h"

namespace pgexact {
namespace {

using Fault = std::function<std::string()>;

std::string fault_in_file() {
  std::string word;
  std::ifstream("fault") >> word;
  return word;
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

  size_t bytes_for(size_t slots) const override { return real_->bytes_for(slots); }
  void grow(size_t slots) override {
    misbehave(fault_);
    real_->grow(slots);
  }
  void write(const SlotRows& rows) override {
    misbehave(fault_);
    std::vector<int8_t> codes(rows.codes.begin(), rows.codes.end());
    if (fault_() == "flip") codes[0] ^= 1;
    real_->write({rows.slots, rows.coefficients, codes});
  }
  void read(size_t first_slot, std::span<RowCoefficients> coefficients, int8_t* codes) override {
    real_->read(first_slot, coefficients, codes);
  }
  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    misbehave(fault_);
    return real_->scan(requests);
  }

 private:
  std::unique_ptr<IndexPart> real_;
  Fault fault_;
};

class FaultyDevice final : public Device {
 public:
  FaultyDevice(std::unique_ptr<Device> real, Fault fault)
      : real_(std::move(real)), fault_(std::move(fault)) {}

  std::string kind() const override { return real_->kind(); }
  std::string name() const override { return real_->name(); }
  Budget& memory() override { return real_->memory(); }
  SliceLimits limits() const override { return real_->limits(); }
  std::shared_ptr<void> pin(std::span<std::byte> memory) override { return real_->pin(memory); }

  std::unique_ptr<VectorBlock> make_block(Side side, Shape shape, size_t rows,
                                          bool coded) override {
    misbehave(fault_);
    return real_->make_block(side, shape, rows, coded);
  }
  bool match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
             std::span<const double> cutoffs, std::vector<Match>& out) override {
    misbehave(fault_);
    const bool done = real_->match(pairs, coefficients, cutoffs, out);
    if (fault_() == "blind") out.clear();
    return done;
  }
  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    misbehave(fault_);
    real_->dense_sums(pairs, out);
  }
  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    misbehave(fault_);
    real_->add_rows(block, groups, sums);
  }
  std::unique_ptr<IndexPart> make_part(size_t dims) override {
    return std::make_unique<FaultyPart>(real_->make_part(dims), fault_);
  }
  size_t most_slots(size_t dims) const override { return real_->most_slots(dims); }

 private:
  std::unique_ptr<Device> real_;
  Fault fault_;
};

Devices made_faulty(Devices devices) {
  for (std::unique_ptr<Device>& device : devices) {
    device = std::make_unique<FaultyDevice>(std::move(device), fault_in_file);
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
  if (const std::string word = fault_in_file(); word.starts_with("gpu_")) {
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
