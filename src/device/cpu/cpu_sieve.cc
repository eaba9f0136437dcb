#include "device/cpu/cpu_sieve.h"

#include <bit>
#include <deque>
#include <mutex>

namespace pgexact {
namespace {

constexpr size_t sifted_slots = 64 * slot_group;  // that a thread takes at a time
constexpr size_t word_slots = SlotMask::word_slots;

}  // namespace

// One request's progress.
struct CpuSieve::Sifted {
  explicit Sifted(const ScanRequest& request) : gathered(request.from, request.wanted) {}

  Array<uint32_t> mask;  // defined only within the pass's ranges
  std::atomic<uint64_t> kept = 0;
  std::atomic<bool> needs_pass = false;
  std::mutex merging;
  Selector gathered;
};

void CpuSieve::grow(size_t slots) {
  static_assert(no_value == 0);
  values_.grow(slots * columns_);
}

void CpuSieve::write(std::span<const uint32_t> slots, std::span<const uint64_t> values) {
  for (size_t i = 0; i < slots.size(); ++i) {
    for (size_t column = 0; column < columns_; ++column) {
      values_[value_place(slots[i], column, columns_)] = values[i * columns_ + column];
    }
  }
}

void CpuSieve::read(std::span<const uint32_t> slots, std::span<uint64_t> out) const {
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = values().at(slots[i / columns_], i % columns_);
  }
}

void CpuSieve::sift(const Stretch& stretch, const ScanRequest& request, Sifted& sifted,
                    size_t slots_per_row, std::unique_ptr<CpuPass>& gathering) const {
  const Range slots = stretch.slots;
  const std::span words(&sifted.mask[slots.first / word_slots],
                        round_up(slots.count, slot_group) / word_slots);
  std::ranges::fill(words, UINT32_MAX);
  size_t kept = 0;
  for (size_t first = slots.first; first < slots.end(); first += 64) {
    const uint64_t bits =
        simd::sift(request.sieve, {&values_[value_place(first, 0, columns_)], slot_group,
                                   std::min<size_t>(64, slots.end() - first)});
    kept += static_cast<size_t>(std::popcount(bits));
    for (const size_t half : {size_t{0}, word_slots}) {
      sifted.mask[(first + half) / word_slots] =
          request.mask.word_at(first + half) | ~static_cast<uint32_t>(bits >> half);
    }
  }
  if (kept == 0) return;
  sifted.kept += kept;
  if (kept * slots_per_row > slots.count) {
    sifted.needs_pass = true;
    return;
  }
  std::vector<size_t> listed;
  for (size_t i = 0; i < words.size(); ++i) {
    for (uint32_t bits = ~std::exchange(words[i], UINT32_MAX); bits != 0; bits &= bits - 1) {
      listed.push_back(slots.first + i * word_slots + static_cast<size_t>(std::countr_zero(bits)));
    }
  }
  if (gathering == nullptr) gathering = codec_.begin_pass({&request, 1});
  for (size_t i = 0; i < listed.size(); ++i) {
    constexpr size_t ahead = 4;
    const EncodedRows later = rows_.slice({listed[std::min(i + ahead, listed.size() - 1)], 1});
    __builtin_prefetch(later.headers);
    gathering->offer(stretch.range, listed[i], rows_.slice({listed[i], 1}), later.codes);
  }
}

std::vector<Batch> CpuSieve::scan(std::span<const ScanRequest> requests, size_t slots_per_row,
                                  const Scan& pass, const RunsSieve& runs_sieve) const {
  std::vector<bool> is_sifted;
  for (const ScanRequest& one : requests)
    is_sifted.push_back(!one.sieve.empty() && !(runs_sieve && runs_sieve(one)));
  if (std::ranges::count(is_sifted, true) == 0) return pass(requests);
  const std::vector<Range> ranges = pass_ranges(requests);
  const size_t words = round_up(ranges.back().end(), slot_group) / word_slots;
  std::deque<Sifted> sifted(requests.begin(), requests.end());
  for (size_t i = 0; i < requests.size(); ++i) {
    if (is_sifted[i]) sifted[i].mask = Array<uint32_t>(words);
  }
  const std::vector<Stretch> stretches = cut_ranges(ranges, sifted_slots);
  std::atomic<size_t> next = 0;
  const size_t threads = std::min(stretches.size(), pool_.size());
  std::vector<std::unique_ptr<CpuPass>> gatherings(threads * requests.size());
  pool_.run_in_turns(threads, *requests[0].turn, [&](size_t thread) {
    const size_t at = next++;
    for (size_t i = 0; i < requests.size(); ++i) {
      std::unique_ptr<CpuPass>& gathering = gatherings[thread * requests.size() + i];
      if (at < stretches.size()) {
        if (is_sifted[i]) sift(stretches[at], requests[i], sifted[i], slots_per_row, gathering);
      } else if (gathering != nullptr) {
        const std::lock_guard lock(sifted[i].merging);
        sifted[i].gathered.merge(std::exchange(gathering, nullptr)->finish().at(0));
      }
    }
    return at < stretches.size();
  });

  std::vector<ScanRequest> left;
  std::vector<size_t> owners;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (is_sifted[i] && !sifted[i].needs_pass) continue;
    ScanRequest& request = left.emplace_back(requests[i]);
    request.ranges = ranges;
    if (is_sifted[i]) {
      request.sieve = {};
      request.mask = {{sifted[i].mask.data(), words}};
    }
    owners.push_back(i);
  }
  const std::vector<Batch> passed = left.empty() ? std::vector<Batch>() : pass(left);
  for (size_t i = 0; i < owners.size(); ++i) sifted[owners[i]].gathered.merge(passed[i]);
  std::vector<Batch> batches;
  for (Sifted& one : sifted) batches.emplace_back(one.gathered.take()).kept += one.kept;
  return batches;
}

}  // namespace pgexact
