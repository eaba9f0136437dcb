// A piece of hardware that computes for pgexact: a GPU, or the host's cores.
//
// A device supplies only memory and kernels. The algorithms are written once, in search/, graph/
// and jobs/. Its own methods are thread-safe.
#pragma once

#include <stdexcept>
#include <string>

#include "device/graph_device.h"
#include "device/join_device.h"
#include "device/scan_device.h"

namespace pgexact {

// The device can no longer be trusted; its process should exit.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string kind() const = 0;  // as pgexact.device spells it
  virtual std::string name() const = 0;
  virtual std::string driver() const { return ""; }
  // How many times as fast as one of the host's cores it is at least, on large work.
  virtual double least_speedup() const { return 4; }

  // Its parts all take their memory from this budget.
  virtual Budget& memory() = 0;
  virtual ScanDevice& scans() = 0;
  virtual JoinDevice& joins() = 0;
  virtual GraphDevice* graphs() { return nullptr; }  // null if it has no kernels for them

  // Speeds up copies from this host memory until the result is dropped. Empty if it cannot.
  virtual std::shared_ptr<void> pin(std::span<std::byte> /*memory*/) { return nullptr; }
};

}  // namespace pgexact
