// A GraphDevice that lives in the worker. The Client must outlive it. Every failure throws
// ConnectionError, and leaves the machines as they were.
#pragma once

#include "ipc/client.h"

namespace pgexact::ipc {

inline constexpr size_t max_sent_machines = size_t{1} << 16;
inline constexpr size_t max_sent_transitions = 200'000;  // with their stops

class RemoteGraphs final : public GraphDevice {
 public:
  explicit RemoteGraphs(Client& client) : client_(client) {}

  void find_levels(const Graph& graph, std::span<uint32_t> levels, const Pause& pause) override;
  void move(const Transitions& table, uint32_t steps, std::span<Machine> machines) override;

 private:
  void call(const Request& request, const Cursor& input);

  Client& client_;
};

}  // namespace pgexact::ipc
