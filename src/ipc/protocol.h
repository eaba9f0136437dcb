// Every message between a backend, the worker and its launcher (docs/internals/protocol.md).
//
// A message is one packet: a 32-bit type, then one of the fixed structs below. Bulk data travels
// in the connection's shared area. Both ends are the same build, which the handshake checks.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>

#include "codec/codec.h"
#include "cost/cost_model.h"
#include "device/graph_device.h"
#include "jobs/job.h"

namespace pgexact::ipc {

inline constexpr uint32_t protocol_version = 7;

// The worker's descriptor for its Status messages. It exits when the other end closes.
inline constexpr int launcher_descriptor = 3;

enum class Cause : uint32_t {
  broken,  // the other end is gone, failed, or broke the protocol
  timeout,
  absent,
  no_room,
  loading,
};

// The worker did not do what was asked. After `broken` or `timeout`, drop the connection.
struct ConnectionError : std::runtime_error {
  explicit ConnectionError(const std::string& what, Cause why = Cause::broken)
      : std::runtime_error(what), cause(why) {}
  Cause cause;
};

inline void require(bool condition, const char* complaint, Cause cause = Cause::broken) {
  if (!condition) throw ConnectionError(complaint, cause);
}

template <size_t size>
struct Text {
  std::array<char, size> characters{};

  void assign(std::string_view text) {
    characters.fill(0);
    text.copy(characters.data(), size);
  }
  std::string_view view() const { return {characters.data(), strnlen(characters.data(), size)}; }
};

// Opens a connection, and carries the shared area's descriptor. Its layout never changes.
struct Hello {
  uint32_t version;
};

// What the worker does when a device has too little free memory for a request.
enum class WhenFull : uint64_t {
  give_up,       // a job is refused; an index evicts only indexes not used lately
  evict_others,  // a job evicts indexes not used lately; an index evicts any
};

// Replaces the connection's job. Reply: no_room, or else `count` is the most pairs for a step.
struct OpenJob {
  JobSpec spec;
  WhenFull when_full;
};

// A Fill, then a Step; either may be empty. Input: the rows, their tags if `tagged`, then the
// step's cutoffs, all from `input_start` on. Reply: too_many, or else the output holds `count`
// matches or values.
struct RunJob {
  Side side;
  uint32_t tagged;
  Range filled;
  Range queries;
  Range rows;
  uint64_t k;
  uint64_t rows_before;
  uint64_t filled_cells = 0;  // of sparse rows
  Range copied{};
  uint64_t input_start = 0;
};

// Input: a label a query. The groups' sums are in the output area, and are added to in place.
struct AddUp {
  Range queries;
  Range groups;
};

// Has no reply.
struct CloseJob {
  uint64_t unused;
};

// Input: a range of a graph's edges, of which there are `all`. The first range replaces the
// connection's graph, and the others follow in order. Reply: done or no_room.
struct AddEdges {
  Range edges;
  uint64_t all;
};

// Reply: no_room, or else the output holds the levels of a range of nodes. The first range computes
// them all, and the last one drops the graph.
struct FindLevels {
  GraphSpec graph;
  Range nodes;
};

// Input: the transitions' required bits, their moves, then the machines. Reply: no_room, or else
// the output holds the machines.
struct MoveMachines {
  uint64_t transitions;
  uint64_t machines;
  uint64_t steps;
};

// A database that is dropped and made again from its template may have the same OID, files and
// change counts as before, and other rows.
struct DatabaseId {
  uint32_t oid;
  uint32_t xmin;  // of its row in pg_database

  bool operator==(const DatabaseId&) const = default;
};

// Names one build of an index. A worker never outlives its cluster's shared memory, so a change
// count that a crash rolled back cannot meet a resident index from before it.
struct IndexId {
  DatabaseId database;
  uint32_t index;
  uint32_t file;
  CodecSpec codec;
  uint64_t filter_columns;
  uint64_t build_id;

  bool operator==(const IndexId&) const = default;
};

struct IndexState {
  IndexId id;
  uint64_t change;  // the least change count that the resident index must have
  uint64_t slots;
  WhenFull when_full;
  Text<128> path;  // of the index's file
};

// Searches that differ only in their query. Input: the slot ranges, the mask's words, the sieve's
// steps and words, then each query's encodings. With no queries, it only makes the index resident.
// Reply, if done: the output holds, for each query, a BatchHead, its candidates, and if asked for,
// their TIDs. If stale, this connection must upload. Either way `position` is the resident change
// count.
struct ScanIndex {
  IndexState index;
  uint64_t queries;
  uint64_t ranges;
  uint64_t from;
  uint64_t wanted;
  uint64_t with_tids;
  uint64_t mask_words;
  uint64_t enough;
  uint64_t sieve_steps;
  uint64_t sieve_words;
  uint64_t tokens = 1;  // of each query
  uint64_t lag = 0;     // the latest changes that the backend can read for itself
  RecallTarget recall{};
};

inline constexpr size_t max_scan_queries = 256;
// This leaves room in the input area for the longest query.
inline constexpr size_t max_mask_words = size_t{1} << 18;

struct BatchHead {
  Candidate limit;
  uint64_t count;
  ShortCodeCounts short_codes;
  uint64_t kept;
  RecallReport recall;
};

// Input: `count` rows, in a RowArea. The upload ends with a request whose `change` is not 0,
// or with a reply of no_room.
struct UploadRows {
  uint64_t slots;  // of the whole index
  uint64_t count;
  uint64_t change;
  uint64_t rows;  // of the whole index
  WhenFull when_full;
};

// Reply: stale unless the resident index has that change count; or else the output holds a RowArea.
struct ReadRows {
  IndexState index;
  Range slots;
};

// Reply: the output holds a Status.
struct Describe {
  uint64_t calibrate;
};

// Reply: `count` is 1 if the index was resident.
struct EvictIndex {
  uint32_t database;
  uint32_t index;
};

// Reply: the output holds `count` of IndexStatus.
struct ListIndexes {
  DatabaseId database;
};

struct IndexStatus {
  uint32_t index;
  uint32_t device;
  uint64_t rows;
  uint64_t bytes;
  double idle_seconds;
  uint64_t scans;
  uint64_t passes;
  uint64_t short_code_bytes;  // of `bytes`
  ShortCodeCounts short_codes;
  uint64_t devices;
  uint64_t host_bytes;     // of `bytes`, beside a GPU
  uint64_t spilled_bytes;  // in a file, and not of `bytes`
};

// Reply: the output holds `count` of RecallStatus.
struct ListRecall {
  DatabaseId database;
};

// The passes over one index under one recall target.
struct RecallStatus {
  uint64_t index;
  double target;
  uint64_t searches;
  uint64_t audited;
  double measured;  // the sum over the audited ones
  double visited;   // the sum over all
};

using Request =
    std::variant<Hello, OpenJob, RunJob, AddUp, CloseJob, ScanIndex, UploadRows, ReadRows,
                 EvictIndex, ListIndexes, Describe, AddEdges, FindLevels, MoveMachines, ListRecall>;

enum class Outcome : uint64_t {
  done,
  failed,  // the worker closes the connection
  stale,   // the index is not resident, or is behind
  busy,    // another connection is uploading
  no_room,
  too_many,
  exhausted,  // memory ran out or a spill file failed, and the worker closes the connection
  working,    // the request is making progress, and another reply will follow
};

// Why the worker has no room for an index.
enum class Shortage : uint64_t {
  none,
  memory,        // not even what a spilled index keeps in memory fits: about 30 bytes a row
  spill_folder,  // pgexact.spill_directory is empty, or no file can be made there
  disk_space,    // a spill file would leave its disk too little
  disk_failure,  // a spill file had an I/O error lately
};

// The latest index that was refused, until that index has been given room.
struct Refusal {
  Shortage shortage = Shortage::none;
  uint32_t database = 0;
  uint32_t index = 0;
  double seconds_ago = 0;
};

struct Reply {
  Outcome outcome = Outcome::done;
  uint64_t position = 0;
  uint64_t count = 0;
  // After a quick scan on an idle device: both ends may poll this long, in seconds, before they
  // sleep. Waking a process takes a good part of such a scan's time.
  double spin = 0;
  Text<160> error{};
};

struct QueueCounts {
  uint64_t waiting;  // requests, now
  uint64_t scans;
  uint64_t passes;
  uint64_t largest_pass;
};

// From the worker to its launcher, a few times a second.
struct Status {
  uint32_t version;
  uint32_t ready;  // 0: the worker is about to exit, and `error` says why
  Text<16> device;
  Text<128> device_name;
  Text<64> driver;
  Text<256> passed_over;  // why "auto" took no GPU
  uint64_t device_bytes;
  uint64_t device_limit;
  uint64_t pinned_bytes;
  uint64_t pinned_limit;
  uint64_t connections;
  QueueCounts queue;
  Refusal refusal;
  Costs costs;      // zero if it has not measured them
  Text<256> error;  // the latest
};

inline constexpr size_t max_packet_bytes = 512;
inline constexpr double working_interval = 0.1;  // seconds between replies of `working`
inline constexpr double longest_spin = 1e-3;

template <class Message>
std::span<const std::byte> bytes_of(const Message& message) {
  static_assert(std::is_trivially_copyable_v<Message>);
  return std::as_bytes(std::span(&message, 1));
}

template <class Message>
Message from_bytes(std::span<const std::byte> bytes) {
  require(bytes.size() == sizeof(Message), "message has the wrong size");
  Message message;
  std::memcpy(static_cast<void*>(&message), bytes.data(), sizeof message);
  return message;
}

std::vector<std::byte> encode(const Request& request);

// Checks the type, the size, and every field that can be checked without the connection's state.
Request decode(std::span<const std::byte> packet);

}  // namespace pgexact::ipc
