#include "device/vulkan/scan_stream.h"

#include <cstring>

#include "codec/int8/int8_codec.h"
#include "device/gpu/gpu_part.h"
#include "device/gpu/seeded_pass.h"

namespace pgexact::vulkan {
namespace {

static_assert(group_threads == slot_group && sizeof(PassQuery) % sizeof(Candidate) == 0);

constexpr size_t most_pass_queries = 16;

using Chunk = std::array<int8_t, chunk_bytes>;

// As int16_dot() in pass.glsl takes them. Both bytes are signed.
void split_codes(std::span<const int16_t> codes, Chunk* out) {
  for (size_t i = 0; i < codes.size(); ++i) {
    const auto low = static_cast<int8_t>(codes[i]);
    out[i / chunk_bytes * 2][i % chunk_bytes] = static_cast<int8_t>((codes[i] - low) >> 8);
    out[i / chunk_bytes * 2 + 1][i % chunk_bytes] = low;
  }
}

size_t scratch_words(size_t slots) { return slots + slots / slots_per_guess + 2 * most_seeds; }

}  // namespace

Pass::Pass(const PartView& given_part, std::span<const ScanRequest> given)
    : part(given_part), requests(given), input(given.size() * sizeof(PassQuery)) {
  const std::vector<Range> ranges = pass_ranges(requests);
  const bool is_int8 = part.spec.kind == CodecKind::int8 || part.spec.has_tokens();
  const size_t query_chunks =
      is_int8 ? 2 * part.chunks() : requests[0].query(0).size() / chunk_bytes;
  std::vector<RangeQuery> range_queries;
  std::vector<Chunk> codes(requests.size() * ranges.size() * query_chunks);
  for (const ScanRequest& request : requests) {
    for (size_t range = 0; range < ranges.size(); ++range) {
      Chunk* own = &codes[range_queries.size() * query_chunks];
      if (is_int8) {
        const Int8Query query(request, range, part.spec.dims);
        split_codes(query.codes, own);
        range_queries.push_back(query.for_slots(ranges[range]));
      } else {
        std::memcpy(own, request.query(range).data(), query_chunks * chunk_bytes);
        range_queries.push_back({narrow(ranges[range].first), narrow(ranges[range].end()), {}});
      }
    }
  }
  arguments.queries = narrow(requests.size());
  arguments.ranges = narrow(ranges.size());
  arguments.groups = narrow(groups_covering(ranges));
  arguments.chunks = narrow(part.chunks());
  arguments.columns = narrow(part.columns);
  arguments.range_queries_at = append<RangeQuery>(range_queries);
  arguments.codes_at = append<Chunk>(codes);
  arguments.query_chunks = narrow(query_chunks);
  arguments.scratch_words = narrow(scratch_words(part.slots));
  arguments.seeds_at = narrow(arguments.scratch_words - 2 * most_seeds);
  arguments.is_jaccard = part.spec.metric == Metric::jaccard ? 1 : 0;
}

void Pass::ask(size_t wanted, size_t room) {
  const size_t at = queries.empty() ? requests.size() * sizeof(PassQuery) / sizeof(Candidate)
                                    : queries.back().candidates_at + queries.back().room;
  queries.push_back({requests[queries.size()].from, no_candidate, narrow(wanted), narrow(at),
                     narrow(room), 0, 0, 0});
}

size_t ScanStream::most_queries(const PartView& part) const {
  const size_t by_time = context().work_limits().pass_bytes / part.codes.size();
  const size_t by_room = context().capabilities.buffer_bytes / (4 * scratch_words(part.slots));
  return std::clamp<size_t>(std::min(by_time, by_room), 1, most_pass_queries);
}

void ScanStream::begin_pass(Pass& pass, std::initializer_list<const Buffer*> own) {
  PassArguments& arguments = pass.arguments;
  const size_t slots = size_t{arguments.groups} * slot_group;
  const bool sifts = has_sieves(pass.requests);
  std::ranges::copy(std::as_bytes(std::span(pass.queries)), pass.input.begin());
  if (sifts) arguments.sieves_at = pass.append<uint64_t>(pack_sieves(pass.requests));
  // The masks come last, so that those which only sieves fill need no upload.
  const std::vector<uint32_t> masks = pass_masks(pass.requests, slots);
  arguments.masks_at = pass.append<uint32_t>(masks);
  arguments.is_masked = masks.empty() ? 0 : 1;
  const size_t sifted_bytes = sifts && masks.empty() ? arguments.queries * slots / 8 : 0;

  const size_t output_end = pass.queries.back().candidates_at + pass.queries.back().room;
  std::vector<const Buffer*> buffers{
      &input_.reserve(context(), Memory::device, pass.input.size() + sifted_bytes),
      &output_.reserve(context(), Memory::host, output_end * sizeof(Candidate)),
      &pass.part.codes,
      &pass.part.headers,
      &pass.part.values,
      &scratch_.reserve(context(), Memory::device,
                        sizeof(uint32_t) * arguments.queries * arguments.scratch_words)};
  buffers.insert(buffers.end(), own);
  begin(buffers);
  upload(input_, pass.input);
  if (!sifts) return;
  launch(Kernel::sift, arguments.queries * divide_up(arguments.groups, sifted_groups), arguments);
  arguments.is_masked = 1;
}

std::span<const PassQuery> ScanStream::finish_pass(const Pass& pass) {
  launch(Kernel::report, 1, narrow(pass.queries.size() * sizeof(PassQuery) / sizeof(uint32_t)));
  finish();
  return {output_.data<PassQuery>(), pass.queries.size()};
}

}  // namespace pgexact::vulkan
