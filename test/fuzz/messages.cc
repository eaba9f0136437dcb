// Feeds a connection of a worker with a conversation: packets, each after a length byte, and behind
// them the bytes of the segment's input area. Nothing may happen but a refusal.
#include <thread>

#include "ipc/segment.h"
#include "worker/connection.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pgexact;
  Worker worker(open_devices({"cpu", 1, size_t{1} << 20}), 0);
  auto ends = ipc::Socket::pair();
  const std::jthread serving(
      [&worker, socket = std::move(ends.second)] { serve_connection(worker, socket); });
  const ipc::Socket socket = std::move(ends.first);
  const ipc::Descriptor memory = ipc::Segment::create();
  std::span<const std::byte> input = std::as_bytes(std::span(data, size));
  std::vector<std::span<const std::byte>> packets;
  while (!input.empty() && input[0] != std::byte{0} && packets.size() < 8) {
    packets.push_back(input.subspan(1, std::min(static_cast<size_t>(input[0]), input.size() - 1)));
    input = input.subspan(1 + packets.back().size());
  }
  ipc::Segment(memory).input().put(input);
  try {
    std::array<std::byte, ipc::max_packet_bytes> reply{};
    socket.send(ipc::encode(ipc::Hello{ipc::protocol_version}), memory.get());
    socket.receive(reply);
    for (const std::span<const std::byte> packet : packets) {
      bool answered = true;
      try {
        const ipc::Request request = ipc::decode(packet);
        if (std::holds_alternative<ipc::Describe>(request)) continue;  // calibrating is slow
        answered = !std::holds_alternative<ipc::CloseJob>(request);
      } catch (const ipc::ConnectionError&) {
        answered = true;  // by a refusal
      }
      socket.send(packet);
      if (answered) socket.receive(reply);
    }
  } catch (const ipc::ConnectionError&) {
    return 0;
  }
  return 0;
}
