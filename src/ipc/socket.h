// Unix packet sockets between processes of one user. A packet arrives whole or not at all, and may
// carry one descriptor. Every failure throws ConnectionError.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace pgexact::ipc {

[[noreturn]] void throw_system_error(const char* action);

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

class Socket {
 public:
  explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  // An address is a name in Linux's abstract namespace, so it has no file and ends with its socket.
  // Connections are refused until listen().
  static Socket bind(const std::string& address);
  // Never waits, and refuses a listener of another user. Sending on the result never waits either.
  static Socket connect(const std::string& address);
  static std::pair<Socket, Socket> pair();

  void listen() const;
  // Waits for a peer of this user, and hangs up on any other.
  Socket accept() const;

  void send(std::span<const std::byte> packet, int attached = -1) const;

  // Returns the part of `buffer` that the packet filled. Throws if the packet is longer, or if the
  // other end has closed. An attached descriptor is closed unless `attached` takes it.
  std::span<std::byte> receive(std::span<std::byte> buffer, Descriptor* attached = nullptr) const;

  // Whether a packet has arrived or the other end has closed, within the time.
  bool readable(int timeout_ms) const;
  // The same without sleeping, for at most longest_spin seconds.
  bool spin_until_readable(double seconds) const;
  bool closed_by_peer() const;

  int fd() const { return descriptor_.get(); }

 private:
  bool peer_is_own_user() const;

  Descriptor descriptor_;
};

}  // namespace pgexact::ipc
