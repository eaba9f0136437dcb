// Fuzzes a worker's connection. The input is packets, each after a length byte, and then the bytes
// for the shared area. The worker may refuse them, but must not crash or hang.
#include <thread>

#include "ipc/shared_area.h"
#include "seeds.h"
#include "worker/connection.h"

constexpr size_t device_bytes = size_t{1} << 20;

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace pgexact;
  const auto save = [&](const std::vector<ipc::Request>& requests) {
    fuzz::Seed seed;
    for (const ipc::Request& request : requests) {
      const std::vector<std::byte> packet = ipc::encode(request);
      seed.add(static_cast<uint8_t>(packet.size())).add_bytes(packet);
    }
    // A zero ends the packets. This serves as rows, as slots and as a range of slots.
    seed.add(std::array<uint32_t, 200>{0, 0, 100}).save(*argc, *argv);
  };
  for (const Output output : {Output::neighbours, Output::pairs, Output::distances}) {
    save({ipc::OpenJob{{output, Metric::l2, {Element::float32, 5}, 16, 32}, {}},
          ipc::RunJob{Side::queries, 1, {0, 16}, {}, {}, 0, 0},
          ipc::RunJob{Side::candidates, 1, {0, 32}, {0, 16}, {0, 32}, 2, 0},
          ipc::RunJob{Side::queries, 0, {}, {0, 16}, {0, 32}, 2, 0, 0, {9, 16}, 64},
          ipc::AddUp{{0, 16}, {0, 3}}, ipc::CloseJob{}});
  }
  for (const auto& [metric, element] : {std::pair{Metric::jaccard, Element::bit},
                                        {Metric::subset, Element::bit},
                                        {Metric::l1, Element::sparse}}) {
    save({ipc::OpenJob{{Output::pairs, metric, {element, 70}, 2, 3}, {}},
          ipc::RunJob{Side::queries, 0, {0, 2}, {}, {}, 0, 0, 2},
          ipc::RunJob{Side::candidates, 0, {0, 3}, {0, 2}, {0, 3}, 0, 0, 3}});
  }
  save({ipc::AddEdges{{0, 9}, 9}, ipc::FindLevels{{LevelRule::nearest, 101, 1, 5}, {0, 101}},
        ipc::MoveMachines{16, 2, 9}});
  for (const CodecSpec codec : fuzz::codecs) {
    const ipc::IndexState index{{{1, 1}, 2, 3, codec, 0, 4}, 1, 128, {}, {}};
    const ipc::ScanIndex scan{index, 1, 1, 0, 8, 1, 2, 4, 1, 2, codec.has_tokens() ? 3U : 1U};
    save({scan, ipc::UploadRows{128, 2, 1, 2, {}}, scan, ipc::ReadRows{index, {0, 9}},
          ipc::ListIndexes{{1, 1}}, ipc::ListRecall{{1, 1}}, ipc::EvictIndex{1, 2}});

    // An index with filter columns that takes both devices, and a search that allows a lag.
    ipc::ScanIndex spread = scan;
    spread.index.id.filter_columns = 2;
    spread.index.slots = device_bytes / (codec.row_size().total() + 16) / slot_group * slot_group;
    ipc::ScanIndex later = spread;
    later.index.change = later.lag = 2;
    later.recall = {0.9, 2};
    save({spread, ipc::UploadRows{spread.index.slots, 2, 1, 2, {}}, later,
          ipc::ReadRows{spread.index, {spread.index.slots - 9, 9}}, ipc::ListIndexes{{1, 1}}});
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pgexact;
  Worker worker(open_devices({"cpu", 2, device_bytes, 0, {0, 1}}), 0);
  auto ends = ipc::Socket::pair();
  const std::jthread serving(
      [&worker, socket = std::move(ends.second)] { serve_connection(worker, socket); });
  const ipc::Socket socket = std::move(ends.first);
  const ipc::Descriptor memory = ipc::SharedArea::create();
  std::span<const std::byte> input = std::as_bytes(std::span(data, size));
  std::vector<std::span<const std::byte>> packets;
  while (!input.empty() && input[0] != std::byte{0} && packets.size() < 8) {
    packets.push_back(input.subspan(1, std::min(static_cast<size_t>(input[0]), input.size() - 1)));
    input = input.subspan(1 + packets.back().size());
  }
  ipc::SharedArea(memory).input().put(input);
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
