#include "ipc/address.h"

#include <sys/random.h>
#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <fstream>

#include "ipc/socket.h"

namespace pgexact::ipc {
namespace {

std::string prefix_for(Role role) {
  struct stat directory {};
  if (stat(".", &directory) != 0) throw_system_error("identify the data directory");
  return "pgexact/" + std::to_string(directory.st_dev) + "/" + std::to_string(directory.st_ino) +
         (role == Role::worker ? "/worker/" : "/launcher/");
}

}  // namespace

std::string new_address(Role role) {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof bits) != 0) throw_system_error("generate a random number");
  return prefix_for(role) + std::to_string(bits[0]) + "-" + std::to_string(bits[1]);
}

std::vector<std::string> bound_addresses(Role role) {
  const std::string listed = " @" + prefix_for(role);
  std::ifstream sockets("/proc/net/unix");
  if (!sockets) throw_system_error("read /proc/net/unix");
  std::vector<std::string> found;
  for (std::string line; std::getline(sockets, line);) {
    const size_t at = line.find(listed);
    if (at != std::string::npos) found.push_back(line.substr(at + 2));
  }
  return found;
}

}  // namespace pgexact::ipc
