// The worker's command line, which its launcher fills from the pgexact settings.
// Memory is in bytes. A zero leaves the choice to the worker.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace pgexact {

struct Options {
  std::string device = "auto";
  size_t threads = 0;
  size_t device_memory = 0;
  size_t pinned_memory = 0;
  std::vector<size_t> gpus{};     // by number; none: all
  std::string measured{};         // a kind of device whose costs the launcher already has
  std::string data_directory{};   // for --check
  size_t host_memory = 0;         // of the cpu device beside GPUs
  std::string spill_directory{};  // for codes that fit in no memory; empty: none
};

// Throws std::invalid_argument.
Options parse_options(std::span<char* const> arguments);

}  // namespace pgexact
