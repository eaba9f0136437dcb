// The addresses of a cluster's sockets. Call these in its data directory.
//
// They are in Linux's abstract namespace, since a socket file in the data directory would upset
// pg_rewind and backups, and outlive a crash. An address starts with the directory's device and
// inode, by which a shell can find it. It ends with 128 random bits, so that no other user can take
// it first. Anyone can see it once it is bound, so both ends check each other's user.
#pragma once

#include <string>
#include <vector>

namespace pgexact::ipc {

// The worker's descriptor for the socket that it listens on, which its launcher has bound.
inline constexpr int listener_descriptor = 4;

enum class Role { launcher, worker };

// These throw ConnectionError.
std::string new_address(Role role);
// Those that are bound now, by any user.
std::vector<std::string> bound_addresses(Role role);

}  // namespace pgexact::ipc
