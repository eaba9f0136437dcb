// The worker, on devices that fail on demand. It is never installed.
//
// While the data directory has a file named "fault", its first word says what every call of a
// device does: "memory" runs out, "error" reports a device error, "hang" waits for the file to
// change, and "flip" alters the codes that go into a copy of an index.
#include <unistd.h>

#include <fstream>

#include "worker/server.h"

namespace pgexact {
namespace {

std::string fault() {
  std::string word;
  std::ifstream("fault") >> word;
  return word;
}

void misbehave() {
  while (fault() == "hang") usleep(10'000);
  if (fault() == "memory") throw OutOfDeviceMemory();
  if (fault() == "error") throw DeviceError("the device failed on demand");
}

class FaultyReplica final : public Replica {
 public:
  explicit FaultyReplica(std::unique_ptr<Replica> real) : real_(std::move(real)) {}

  size_t bytes_for(size_t slots) const override { return real_->bytes_for(slots); }
  void grow(size_t slots) override {
    misbehave();
    real_->grow(slots);
  }
  void write(const SlotRows& rows) override {
    misbehave();
    std::vector<int8_t> codes(rows.codes.begin(), rows.codes.end());
    if (fault() == "flip") codes[0] ^= 1;
    real_->write({rows.slots, rows.terms, codes});
  }
  void read(size_t first_slot, std::span<RowTerms> terms, int8_t* codes) override {
    real_->read(first_slot, terms, codes);
  }
  std::vector<Batch> scan(std::span<const ScanRequest> requests) override {
    misbehave();
    return real_->scan(requests);
  }

 private:
  std::unique_ptr<Replica> real_;
};

class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(std::unique_ptr<Device> real) : real_(std::move(real)) {}

  std::string kind() const override { return real_->kind(); }
  std::string name() const override { return real_->name(); }
  Budget& memory() override { return real_->memory(); }
  SliceLimits limits() const override { return real_->limits(); }
  std::shared_ptr<void> pin(std::span<std::byte> memory) override { return real_->pin(memory); }

  std::unique_ptr<VectorBlock> make_block(Side side, Shape shape, size_t rows,
                                          bool coded) override {
    misbehave();
    return real_->make_block(side, shape, rows, coded);
  }
  bool match(const Pairs& pairs, std::span<const QueryTerms> terms, std::span<const double> cutoffs,
             std::vector<Match>& out) override {
    misbehave();
    return real_->match(pairs, terms, cutoffs, out);
  }
  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    misbehave();
    real_->dense_sums(pairs, out);
  }
  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    misbehave();
    real_->add_rows(block, groups, sums);
  }
  std::unique_ptr<Replica> make_replica(size_t dims) override {
    return std::make_unique<FaultyReplica>(real_->make_replica(dims));
  }

 private:
  std::unique_ptr<Device> real_;
};

}  // namespace
}  // namespace pgexact

int main(int argc, char** argv) {
  using namespace pgexact;
  serve(std::span(argv, static_cast<size_t>(argc)).subspan(1), [](const Options& options) {
    OpenedDevices opened = open_devices(options);
    for (std::unique_ptr<Device>& device : opened.devices) {
      device = std::make_unique<FaultyDevice>(std::move(device));
    }
    return opened;
  });
}
