#include "ipc/socket.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "ipc/protocol.h"
#include "util/stopwatch.h"

namespace pgexact::ipc {
namespace {

constexpr int socket_type = SOCK_SEQPACKET | SOCK_CLOEXEC;

template <class Call>
auto checked(const char* action, Call&& call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) throw_system_error(action);
  }
}

Socket open_socket(int flags) {
  return Socket(Descriptor(
      checked("create a socket", [&] { return socket(AF_UNIX, socket_type | flags, 0); })));
}

struct Address {
  sockaddr_un name{};
  socklen_t size;

  explicit Address(const std::string& text)
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + text.size())) {
    require(size <= sizeof name, "socket address is too long");
    name.sun_family = AF_UNIX;
    text.copy(name.sun_path + 1, text.size());
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }
};

// A packet with room for one descriptor.
struct Envelope {
  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};

  Envelope(const std::byte* bytes, size_t size) : data{const_cast<std::byte*>(bytes), size} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
};

bool poll_for(int fd, short events, int timeout_ms) {
  pollfd entry{fd, events, 0};
  return checked("poll a socket", [&] { return poll(&entry, 1, timeout_ms); }) > 0;
}

}  // namespace

void throw_system_error(const char* action) {
  const std::string reason = std::generic_category().message(errno);
  throw ConnectionError(std::string("could not ") + action + ": " + reason);
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Socket Socket::bind(const std::string& address) {
  const Address own(address);
  Socket socket = open_socket(0);
  checked("bind the socket", [&] { return ::bind(socket.fd(), own.get(), own.size); });
  return socket;
}

Socket Socket::connect(const std::string& address) {
  const Address peer(address);
  Socket socket = open_socket(SOCK_NONBLOCK);
  checked("connect", [&] { return ::connect(socket.fd(), peer.get(), peer.size); });
  require(socket.peer_is_own_user(), "peer belongs to another user");
  return socket;
}

std::pair<Socket, Socket> Socket::pair() {
  std::array<int, 2> fds{};
  checked("create a socket pair", [&] { return socketpair(AF_UNIX, socket_type, 0, fds.data()); });
  return {Socket(Descriptor(fds[0])), Socket(Descriptor(fds[1]))};
}

void Socket::listen() const {
  checked("listen", [&] { return ::listen(fd(), SOMAXCONN); });
}

// A stranger is no error, since a pause or a report for each would let one hold up the backends.
Socket Socket::accept() const {
  while (true) {
    Socket socket(Descriptor(checked(
        "accept a connection", [&] { return accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC); })));
    if (socket.peer_is_own_user()) return socket;
  }
}

bool Socket::peer_is_own_user() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  checked("identify the peer",
          [&] { return getsockopt(fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size); });
  return peer.uid == geteuid();
}

void Socket::send(std::span<const std::byte> packet, int attached) const {
  Envelope envelope(packet.data(), packet.size());
  if (attached >= 0) {
    cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof attached);
    std::memcpy(CMSG_DATA(control), &attached, sizeof attached);
  } else {
    envelope.header.msg_controllen = 0;
  }
  checked("send a message", [&] { return sendmsg(fd(), &envelope.header, MSG_NOSIGNAL); });
}

std::span<std::byte> Socket::receive(std::span<std::byte> buffer, Descriptor* attached) const {
  Envelope envelope(buffer.data(), buffer.size());
  const ssize_t size = checked("receive a message",
                               [&] { return recvmsg(fd(), &envelope.header, MSG_CMSG_CLOEXEC); });
  const cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
  if (control != nullptr && control->cmsg_type == SCM_RIGHTS &&
      control->cmsg_len == CMSG_LEN(sizeof(int))) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control), sizeof fd);
    Descriptor received(fd);
    if (attached != nullptr) *attached = std::move(received);
  }
  require(size > 0, "connection closed");
  require((envelope.header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0, "message is too long");
  return buffer.first(static_cast<size_t>(size));
}

bool Socket::readable(int timeout_ms) const { return poll_for(fd(), POLLIN, timeout_ms); }

bool Socket::spin_until_readable(double seconds) const {
  for (const Stopwatch spinning; spinning.seconds() < std::min(seconds, longest_spin);) {
    if (readable(0)) return true;
    sched_yield();
  }
  return false;
}

bool Socket::closed_by_peer() const { return poll_for(fd(), POLLRDHUP, 0); }

}  // namespace pgexact::ipc
