#include "codec/short/short_pass.h"

#include <atomic>
#include <bit>
#include <deque>

#include "codec/int8/cpu_pass.h"
#include "codec/int8/dots_kernel.h"
#include "codec/int8/int8_codec.h"
#include "codec/short/screen_kernel.h"

namespace pgexact {
namespace {

static_assert(simd::screen_rows == slot_group);

constexpr size_t stretch_slots = 32 * slot_group;     // that a thread takes at a time
constexpr size_t least_short_slots = 8 * slot_group;  // in a range, to repay rotating the query
constexpr size_t refined_at_once = 4096;              // in under a millisecond

// A query gives short codes up if they let more than this share of a stretch through. It depends on
// how much of the pass is done, since limits are loose at first.
double most_survivors(size_t stretch, size_t stretches) {
  if (stretch >= stretches / 8) return 0.7;
  return stretch >= stretches / 32 ? 0.98 : INFINITY;
}

// A request's query for one range.
struct PreparedQuery {
  BoundCoefficients coefficients;
  simd::SplitQuery codes;
  std::optional<ShortQuery> short_codes;
};

// One request's smallest candidates so far. All threads share them, so that each rules rows out by
// the tightest limit.
class SharedBatch {
 public:
  explicit SharedBatch(const ScanRequest& request) : request_(request) {}

  Candidate limit() const { return limit_.load(std::memory_order_relaxed); }

  bool may_take(Candidate candidate) const {
    return candidate < limit() && candidate >= request_.from &&
           !request_.mask.leaves_out(slot_of(candidate));
  }

  // Empties the list, unless another thread is at it. Sleeping on the lock would take far longer
  // than going on with a looser limit.
  void try_to_add(std::vector<Candidate>& found) {
    if (found.empty()) return;
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) add(found);
  }

  // The caller holds the lock, or the other threads have ended.
  void add(std::vector<Candidate>& found) {
    Candidate tightest = limit();
    for (const Candidate candidate : found) {
      if (candidate >= tightest) continue;
      heap_.push_back(candidate);
      std::ranges::push_heap(heap_);
      if (heap_.size() <= request_.least()) continue;
      std::ranges::pop_heap(heap_);
      tightest = heap_.back();
      heap_.pop_back();
    }
    limit_.store(tightest, std::memory_order_relaxed);
    found.clear();
  }

  Batch take() { return {std::move(heap_), limit(), {screened, survived, bypassed}}; }
  const SlotMask& mask() const { return request_.mask; }

  std::vector<PreparedQuery> queries;  // by range
  std::atomic<uint64_t> screened = 0;
  std::atomic<uint64_t> survived = 0;
  std::atomic<uint64_t> bypassed = 0;

 private:
  const ScanRequest& request_;
  alignas(64) std::atomic<Candidate> limit_ = no_candidate;
  alignas(64) std::mutex mutex_;
  std::vector<Candidate> heap_;
};

// One thread's work for one request in one range.
//
// Rows that are likely to enter the batch are refined a group later, which tightens the limit.
// Those that only might are listed, and most of them are dropped at the end, when the limit is
// tightest.
class RangeSearch {
 public:
  RangeSearch(const EncodedRows& rows, SharedBatch& batch, size_t range)
      : rows_(rows), batch_(batch), query_(batch.queries[range]) {
    if (query_.short_codes) screen_.query = &*query_.short_codes;
  }

  bool wants_any(size_t group_start) const {
    return (batch_.mask().kept_from(group_start) | batch_.mask().kept_from(group_start + 64)) != 0;
  }

  // What to hand the kernel for the next group of slots; null if their int8 codes must be read.
  simd::ShortScreen* next_screen() {
    if (screen_.query == nullptr || !update_cutoff()) return nullptr;
    screened_ += slot_group;
    return &screen_;
  }

  // Takes the kernel's result for a group, which may go on past `slots`.
  void take_screened(Range slots) {
    refine(likely_);
    likely_.clear();
    if (count_ + slot_group > slots_.size()) make_room();
    for (size_t word = 0; word < screen_.kept.size(); ++word) {
      uint64_t kept = std::exchange(screen_.kept[word], 0);
      kept &= batch_.mask().kept_from(slots.first + 64 * word);
      const size_t valid = Range{64 * word, 64}.within({0, slots.count}).count;
      if (valid < 64) kept &= (uint64_t{1} << valid) - 1;
      for (uint64_t bits = kept & ~screen_.likely[word]; bits != 0; bits &= bits - 1) {
        const size_t row = 64 * word + static_cast<size_t>(std::countr_zero(bits));
        closenesses_[count_] = screen_.closenesses[row];
        slots_[count_++] = static_cast<uint32_t>(slots.first + row);
      }
      for (uint64_t bits = kept & screen_.likely[word]; bits != 0; bits &= bits - 1) {
        likely_.push_back(static_cast<uint32_t>(slots.first + 64 * word + std::countr_zero(bits)));
        prefetch(likely_.back());
      }
    }
  }

  void end_stretch(double most_share) {
    const auto passed = static_cast<double>(listed() - std::exchange(listed_before_, listed()));
    const auto seen = static_cast<double>(screened_ - std::exchange(screened_before_, screened_));
    if (passed > most_share * seen) screen_.query = nullptr;
  }

  // What offer_rows() needs of a selector.
  Candidate limit() const { return batch_.limit(); }
  void offer(Candidate candidate) {
    if (batch_.may_take(candidate)) found_.push_back(candidate);
  }

  void offer_int8(Range slots, const void* upcoming) {
    offer_rows(query_.coefficients, query_.codes, slots.first, rows_.slice(slots), upcoming, *this);
    batch_.try_to_add(found_);
  }

  void bypass(Range group, const void* upcoming) {
    bypassed_ += group.count;
    offer_int8(group, upcoming);
  }

  // Refines some of the rows that are left. False once there are none.
  bool finish_some() {
    if (!std::exchange(is_finishing_, true)) {
      refine(likely_);
      drop_ruled_out();
    }
    const Range some = Range{finished_, refined_at_once}.within({0, count_});
    refine(std::span(slots_).subspan(some.first, some.count));
    finished_ = some.end();
    if (finished_ < count_) return true;
    batch_.bypassed += bypassed_;
    batch_.screened += screened_;
    batch_.survived += refined_;
    return false;
  }

  // After all threads have finished.
  void add_last_found() { batch_.add(found_); }

 private:
  size_t listed() const { return dropped_ + count_ + refined_; }

  // False while the batch has no limit.
  bool update_cutoff() {
    const Candidate limit = batch_.limit();
    if (std::exchange(known_limit_, limit) != limit) {
      screen_.cutoff = short_cutoff(query_.coefficients, limit);
    }
    return limit != no_candidate;
  }

  void drop_ruled_out() {
    update_cutoff();
    const float floor = screen_.cutoff.floor;
    size_t kept = 0;
    for (size_t i = 0; i < count_; ++i) {
      const float closeness = closenesses_[kept] = closenesses_[i];
      slots_[kept] = slots_[i];
      kept += closeness < floor ? 0 : 1;
    }
    dropped_ += std::exchange(count_, kept) - kept;
  }

  void make_room() {
    drop_ruled_out();
    const size_t size = std::max(slots_.size(), 2 * count_ + 16 * slot_group);
    closenesses_.resize(size);
    slots_.resize(size);
  }

  void prefetch(uint32_t slot) const {
    const EncodedRows row = rows_.slice({slot, 1});
    __builtin_prefetch(row.headers);
    for (size_t at = 0; at < row.size.code; at += 64) __builtin_prefetch(row.codes + at);
  }

  // The rows lie anywhere, so each is prefetched while an earlier one is read.
  void refine(std::span<const uint32_t> slots) {
    constexpr size_t ahead = 6;
    for (size_t i = 0; i < slots.size(); ++i) {
      const EncodedRows later = rows_.slice({slots[std::min(i + ahead, slots.size() - 1)], 1});
      __builtin_prefetch(later.headers);
      offer_int8({slots[i], 1}, later.codes);
    }
    refined_ += slots.size();
  }

  EncodedRows rows_;
  SharedBatch& batch_;
  const PreparedQuery& query_;
  simd::ShortScreen screen_{};
  std::vector<uint32_t> likely_;
  std::vector<Candidate> found_;  // not in the batch yet
  // The list, of which count_ entries are in use.
  std::vector<float> closenesses_;
  std::vector<uint32_t> slots_;
  size_t count_ = 0;
  bool is_finishing_ = false;
  size_t finished_ = 0;  // of those entries
  Candidate known_limit_ = no_candidate;
  size_t screened_ = 0;
  size_t screened_before_ = 0;
  size_t dropped_ = 0;
  size_t listed_before_ = 0;
  size_t refined_ = 0;
  size_t bypassed_ = 0;
};

void search_stretch(const ShortCodedRows& index, Range slots, std::span<RangeSearch> searches) {
  constexpr size_t prefetch_bytes = 2048;
  const ShortLayout& layout = index.coder.layout();
  std::vector<simd::ShortScreen*> screens;
  for (size_t first = slots.first; first < slots.end(); first += slot_group) {
    const Range group = Range{first, slot_group}.within(slots);
    screens.clear();
    for (RangeSearch& search : searches) {
      if (!search.wants_any(first)) continue;
      if (simd::ShortScreen* screen = search.next_screen()) {
        screens.push_back(screen);
      } else {
        search.bypass(group, index.rows.slice(group).codes + prefetch_bytes);
      }
    }
    const size_t block = first / ShortLayout::block_rows;
    simd::screen_short({layout,
                        index.codes + block * layout.block_bytes(),
                        {index.blocks + block, slot_group / ShortLayout::block_rows}},
                       screens);
    for (RangeSearch& search : searches) search.take_screened(group);
  }
}

}  // namespace

QueryCoefficients short_cutoff(const BoundCoefficients& query, Candidate limit) {
  const float bound = bound_of(limit);
  return screening_coefficients(query, query.is_product != 0 ? bound : std::max(bound, 0.F));
}

std::vector<Batch> scan_short(const ShortCodedRows& index, std::span<const ScanRequest> requests,
                              ThreadPool& pool) {
  const std::vector<Range> ranges = pass_ranges(requests);
  std::deque<SharedBatch> batches(requests.begin(), requests.end());
  pool.run(requests.size(), [&](size_t i) {
    for (size_t range = 0; range < ranges.size(); ++range) {
      const Int8Query query(requests[i], range, index.rows.size.code);
      batches[i].queries.push_back({query.coefficients, simd::SplitQuery(query.codes), {}});
      if (ranges[range].count < least_short_slots) continue;
      batches[i].queries.back().short_codes = index.coder.encode_query(query.codes);
    }
  });

  const std::vector<Stretch> stretches = cut_ranges(ranges, stretch_slots);
  std::atomic<size_t> next = 0;
  const size_t threads = std::min(stretches.size(), pool.size());
  std::vector<std::vector<RangeSearch>> by_thread(threads * ranges.size());
  std::vector<size_t> finished(threads);  // of each one's searches, in all ranges
  pool.run_in_turns(threads, *requests[0].turn, [&](size_t thread) {
    const std::span by_range = std::span(by_thread).subspan(thread * ranges.size(), ranges.size());
    if (const size_t i = next++; i < stretches.size()) {
      std::vector<RangeSearch>& searches = by_range[stretches[i].range];
      while (searches.size() < batches.size()) {
        searches.emplace_back(index.rows, batches[searches.size()], stretches[i].range);
      }
      search_stretch(index, stretches[i].slots, searches);
      for (RangeSearch& search : searches) search.end_stretch(most_survivors(i, stretches.size()));
      return true;
    }
    size_t& done = finished[thread];
    std::vector<RangeSearch>& searches = by_range[done / batches.size()];
    if (searches.empty()) {
      done += batches.size();
    } else if (!searches[done % batches.size()].finish_some()) {
      ++done;
    }
    return done < ranges.size() * batches.size();
  });
  for (std::vector<RangeSearch>& searches : by_thread) {
    for (RangeSearch& search : searches) search.add_last_found();
  }
  std::vector<Batch> found(batches.size());
  std::ranges::transform(batches, found.begin(), &SharedBatch::take);
  return found;
}

}  // namespace pgexact
