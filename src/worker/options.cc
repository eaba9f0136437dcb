#include "worker/options.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>
#include <string_view>

namespace pgexact {
namespace {

[[noreturn]] void reject(std::string_view argument) {
  throw std::invalid_argument("invalid argument \"" + std::string(argument) + "\"");
}

size_t number(std::string_view text) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) reject(text);
  return value;
}

std::vector<size_t> numbers(std::string_view list) {
  std::vector<size_t> values;
  while (!list.empty()) {
    const size_t length = std::min(list.find_first_of(", "), list.size());
    if (length > 0) values.push_back(number(list.substr(0, length)));
    list.remove_prefix(std::max<size_t>(length, 1));
  }
  return values;
}

}  // namespace

Options parse_options(std::span<char* const> arguments) {
  Options options;
  for (const std::string_view argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string_view::npos) reject(argument);
    const std::string_view name = argument.substr(0, equals);
    const std::string_view value = argument.substr(equals + 1);
    if (name == "--device") {
      options.device = value;
    } else if (name == "--cards") {
      options.gpus = numbers(value);
    } else if (name == "--threads") {
      options.threads = number(value);
    } else if (name == "--device-mb") {
      options.device_memory = number(value) << 20;
    } else if (name == "--host-mb") {
      options.host_memory = number(value) << 20;
    } else if (name == "--pinned-mb") {
      options.pinned_memory = number(value) << 20;
    } else if (name == "--spill-dir") {
      options.spill_directory = value;
    } else if (name == "--measured") {
      options.measured = value;
    } else if (name == "--data-dir") {
      options.data_directory = value;
    } else {
      reject(argument);
    }
  }
  return options;
}

}  // namespace pgexact
