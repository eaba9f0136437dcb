#include "extension/index/search/backend_pass.h"

#include <atomic>

#include "cost/cost_model.h"
#include "extension/index/search/page_pass.h"
#include "extension/pg/parallel.h"
#include "ipc/shared_area.h"
#include "util/stopwatch.h"

extern "C" {
#include <access/genam.h>
#include <optimizer/cost.h>
#include <optimizer/optimizer.h>
#include <utils/snapmgr.h>
}

namespace pgexact::index {
namespace {

constexpr size_t stretch_bytes = size_t{2} << 20;

// What the processes of a pass share starts with this. The arrays follow in the order of their
// counts, and then each worker's batches.
struct SharedPass {
  Oid index;
  size_t segments;
  size_t mask_words;
  size_t sieve_steps;
  size_t sieve_words;
  size_t queries;
  size_t query_bytes;
  Candidate from;
  size_t wanted;
  std::atomic<size_t> next_stretch;
};

struct SharedBatch {
  Candidate limit;
  size_t count;
  uint64_t kept;
};

std::vector<Stretch> stretches_of(const Codec& codec, std::span<const Range> ranges) {
  const size_t slots = round_up(stretch_bytes / codec.row_size().total(), slot_group);
  return cut_ranges(ranges, codec.spec().spans_slots() ? max_slots : slots);
}

void read_rest(PagePass& pass, std::span<const Stretch> stretches, std::atomic<size_t>& next) {
  for (size_t i = next++; i < stretches.size(); i = next++) pass.read(stretches[i]);
}

void scan_in_worker(Relation relation, SharedPass& shared, ipc::Cursor area) {
  const std::span<const Segment> segments = area.take<Segment>(shared.segments);
  const std::span<const Range> ranges = area.take<Range>(shared.segments);
  const SlotMask mask{area.take<uint32_t>(shared.mask_words)};
  const Sieve sieve{area.take<SieveStep>(shared.sieve_steps),
                    area.take<uint64_t>(shared.sieve_words)};
  std::vector<ScanRequest> requests(shared.queries);
  for (ScanRequest& request : requests) {
    request = {ranges,      area.take<std::byte>(shared.query_bytes),
               shared.from, shared.wanted,
               mask,        SIZE_MAX,
               sieve};
  }
  const IndexReader index(relation);
  const std::unique_ptr<const Codec> codec = make_codec(index.codec(segments[0].dims));
  PagePass pass(index, *codec, segments, requests);
  read_rest(pass, stretches_of(*codec, ranges), shared.next_stretch);
  const std::vector<Batch> batches = pass.finish();
  for (int worker = 0; worker <= ParallelWorkerNumber; ++worker) {
    for (const Batch& batch : batches) {
      SharedBatch& head = area.take<SharedBatch>(1)[0];
      const std::span<Candidate> room = area.take<Candidate>(2 * shared.wanted);
      if (worker < ParallelWorkerNumber) continue;
      head = {batch.limit, batch.candidates.size(), batch.kept};
      std::ranges::copy(batch.candidates, room.begin());
    }
  }
}

size_t shared_bytes(std::span<const ScanRequest> requests, size_t workers) {
  constexpr size_t padding = 128;
  const ScanRequest& one = requests[0];
  const size_t batch = padding + sizeof(SharedBatch) + 2 * one.wanted * sizeof(Candidate);
  return sizeof(SharedPass) + 4 * padding + one.ranges.size() * (sizeof(Segment) + sizeof(Range)) +
         one.mask.words.size_bytes() + one.sieve.steps.size_bytes() + one.sieve.words.size_bytes() +
         requests.size() * (padding + one.queries.size() + workers * batch);
}

// Finishes a pass that has read so many of its stretches.
PagesScanned finish_in_parallel(PagePass& pass, Relation index, std::span<const Segment> segments,
                                std::span<const ScanRequest> requests,
                                std::span<const Stretch> stretches, size_t done, size_t count) {
  ParallelWorkers workers("pgexact_pass_main", static_cast<int>(count),
                          round_up(shared_bytes(requests, count), 64));
  ipc::Cursor area(workers.shared());
  const ScanRequest& one = requests[0];
  auto* shared = new (area.take<SharedPass>(1).data()) SharedPass{RelationGetRelid(index),
                                                                  segments.size(),
                                                                  one.mask.words.size(),
                                                                  one.sieve.steps.size(),
                                                                  one.sieve.words.size(),
                                                                  requests.size(),
                                                                  one.queries.size(),
                                                                  one.from,
                                                                  one.wanted,
                                                                  done};
  area.put(segments);
  area.put(one.ranges);
  area.put(one.mask.words);
  area.put(one.sieve.steps);
  area.put(one.sieve.words);
  for (const ScanRequest& request : requests) area.put(request.queries);
  const size_t launched = workers.launch();
  read_rest(pass, stretches, shared->next_stretch);
  workers.finish();

  std::vector<Selector> merged = selectors_for(requests);
  const std::vector<Batch> own = pass.finish();
  for (size_t i = 0; i < merged.size(); ++i) merged[i].merge(own[i]);
  for (size_t i = 0; i < launched * merged.size(); ++i) {
    const SharedBatch head = area.take<SharedBatch>(1)[0];
    const std::span<const Candidate> found = area.take<Candidate>(2 * one.wanted).first(head.count);
    merged[i % merged.size()].merge({{found.begin(), found.end()}, head.limit, {}, head.kept});
  }
  workers.close();
  return {take_batches(merged), launched};
}

}  // namespace

extern "C" PGDLLEXPORT void pgexact_pass_main(dsm_segment* /*segment*/, shm_toc* contents) {
  run_parallel_share(contents, [](std::span<std::byte> bytes) {
    ipc::Cursor area(bytes);
    SharedPass& shared = *entry([&] { return area.take<SharedPass>(1).data(); });
    Relation index = index_open(shared.index, AccessShareLock);
    index_entry(index, [&] { scan_in_worker(index, shared, area); });
    index_close(index, AccessShareLock);
  });
}

PagesScanned scan_pages(const IndexReader& index, const Codec& codec,
                        std::span<const Segment> segments, std::span<const ScanRequest> requests) {
  PagePass pass(index, codec, segments, {requests.begin(), requests.end()});
  const size_t most = RelationUsesLocalBuffers(index.relation()) ? 0 : most_parallel_workers();
  const std::span<const Range> ranges = requests[0].ranges;
  const std::vector<Stretch> stretches =
      most > 0 ? stretches_of(codec, ranges) : cut_ranges(ranges, max_slots);
  const Stopwatch reading;
  size_t slots_read = 0;
  for (size_t done = 0; done < stretches.size(); slots_read += stretches[done++].slots.count) {
    const bool can_tell = most > 0 && slots_read >= requests[0].slots() / 64 + 1 &&
                          done + 1 < stretches.size() &&
                          reading.seconds() > cost::launch_time(parallel_setup_cost) / 4;
    if (can_tell) {
      const double ahead = reading.seconds() *
                           static_cast<double>(requests[0].slots() - slots_read) /
                           static_cast<double>(slots_read);
      if (const size_t count = cost::pass_workers(ahead, most, parallel_setup_cost))
        return finish_in_parallel(pass, index.relation(), segments, requests, stretches, done,
                                  count);
    }
    pass.read(stretches[done]);
  }
  return {pass.finish()};
}

}  // namespace pgexact::index
