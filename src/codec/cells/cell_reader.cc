#include "codec/cells/cell_reader.h"

#include <numeric>

#include "codec/int8/cpu_pass.h"

namespace pgexact {
namespace {

// Seeding reads so many stages of the nearest cells, until it has seen so many rows for each
// candidate that is wanted. Of those it reads the best few for each candidate in full.
constexpr size_t seed_stages = 3;
constexpr size_t seed_rows_per_candidate = 128;
constexpr size_t seeds_per_candidate = 2;
// It runs on one thread, so it sees no more rows than these, nor than this share of the plan.
constexpr size_t most_seed_rows = 8192;
constexpr size_t plan_rows_per_seed_row = 8;
// It looks at no more cells than these, even if a filter leaves few of their rows.
constexpr size_t most_seed_cells = 64;

// A search that has no limit yet reads every row in full, so it looks for one after this many
// blocks.
constexpr size_t blocks_without_limit = 8;
// This limits a thread's memory for deferred rows to 12 MB in a pass of 32 searches.
constexpr size_t most_deferred_a_search = size_t{1} << 15;
// Reading so many of them takes under a millisecond.
constexpr size_t deferred_at_once = 4096;
// Of the int8 rows that are to be read next. A third as many make a pass 7% slower.
constexpr size_t prefetched_bytes = 7680;
constexpr uint32_t all_lanes = (1U << block_lanes) - 1;

template <class Bits, class Visit>
void for_each_bit(Bits bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<size_t>(std::countr_zero(bits)));
}

// Calls `visit` with each stretch of the list whose blocks are for the same searches.
template <class Visit>
void for_each_stretch(std::span<simd::ScreenedBlock> blocks, const Visit& visit) {
  while (!blocks.empty()) {
    size_t count = 1;
    while (count < blocks.size() && blocks[count].queries == blocks[0].queries) ++count;
    visit(blocks.first(count));
    blocks = blocks.subspan(count);
  }
}

RowCheck check_of(const PassTask& task, size_t search) {
  if ((task.sieving >> search & 1) != 0) return RowCheck::sieve;
  return (task.counting >> search & 1) != 0 ? RowCheck::count : RowCheck::none;
}

// The `count` smallest of a selector's candidates, in order.
std::vector<Candidate> smallest(Selector& selector, size_t count) {
  std::vector<Candidate> found = selector.take().candidates;
  std::ranges::sort(found);
  found.resize(std::min(count, found.size()));
  return found;
}

}  // namespace

// Each cell comes as a step of its own.
std::vector<RequestPlan::Step> CellReader::nearest_cells(const CellSearch& search,
                                                         size_t count) const {
  const std::vector<RequestPlan::Step>& steps = search.plan().steps;
  // A cell is numbered through all the steps. These are each step's first number and first cell.
  std::vector<std::pair<size_t, size_t>> starts;
  Selector nearest(0, count);
  std::vector<int32_t> products;
  std::vector<float> distances;
  size_t number = 0;
  for (const Piece& step : steps) {
    starts.emplace_back(number, 0);
    const PreparedQuery& query = search.query(step.range);
    if (!step.is_in_run() || !query.staged) continue;
    const CellDirectory& directory = index_.runs[step.source].run->directory;
    const Range cells = directory.cells_in(step.units);
    starts.back().second = cells.first;
    directory.multiply_centres(cells, query.staged->sketch, products);
    distances.resize(products.size());
    std::ranges::transform(products, distances.begin(),
                           [](int32_t product) { return -static_cast<float>(product); });
    offer_bounds(distances, std::exchange(number, number + products.size()), nearest);
  }
  std::vector<RequestPlan::Step> cells;
  for (const Candidate one : smallest(nearest, count)) {
    const auto start =
        std::ranges::upper_bound(starts, slot_of(one), {}, &std::pair<size_t, size_t>::first) - 1;
    RequestPlan::Step& cell =
        cells.emplace_back(steps[static_cast<size_t>(start - starts.begin())]);
    cell.units = index_.runs[cell.source].run->directory.blocks_of(start->second + slot_of(one) -
                                                                   start->first);
  }
  return cells;
}

void CellReader::seed(size_t search) {
  CellSearch& own = searches_[search];
  const size_t seeds = seeds_per_candidate * own.request().least();
  const size_t rows =
      std::max(seeds, std::min({seed_rows_per_candidate * own.request().least(), most_seed_rows,
                                own.plan().rows / plan_rows_per_seed_row}));
  if (rows > most_seed_rows) return;

  Selector best(0, seeds);
  const std::vector<RequestPlan::Step> cells = nearest_cells(own, most_seed_cells);
  size_t seen = 0;
  for (auto next = cells.begin(); next != cells.end() && seen < rows;) {
    const RequestPlan::Step& first = *next;
    const auto is_alike = [&](const RequestPlan::Step& cell) {
      return cell.source == first.source && cell.range == first.range && cell.check == first.check;
    };
    blocks_.clear();
    for (; next != cells.end() && is_alike(*next) && seen + blocks_.size() * block_lanes < rows;
         ++next) {
      add_blocks(next->units, 1U << search);
    }
    seen += guess_rows(first, search, best);
  }
  for (const Candidate guess : smallest(best, seeds)) {
    const auto range = std::ranges::upper_bound(ranges_, slot_of(guess), {}, &Range::first) - 1;
    listed_.push_back({slot_of(guess), static_cast<uint16_t>(search),
                       static_cast<uint16_t>(range - ranges_.begin())});
  }
  read_listed();
  own.seed(progress_[search].found);
  progress_[search].kept = 0;  // the pass counts these rows again
}

// Offers a guess for each row of blocks_ that the search may want, and returns how many there are.
size_t CellReader::guess_rows(const RequestPlan::Step& piece, size_t search, Selector& best) {
  const PreparedQuery& query = searches_[search].query(piece.range);
  const std::optional<StageCutoff> cutoff =
      stage_cutoff(query.coefficients, *query.staged, no_candidate);
  if (!cutoff) return 0;
  const StagedBlocks& codes = index_.runs[piece.source].run->codes;
  survivors_.clear();
  for (size_t first = 0; first < blocks_.size(); first += simd::most_screen_blocks(1)) {
    const std::span blocks = std::span(blocks_).subspan(
        first, std::min(simd::most_screen_blocks(1), blocks_.size() - first));
    std::array<uint16_t, simd::most_screen_blocks(1)> lanes;
    const simd::ScreenQuery screened{
        &*query.staged, *cutoff, choose_lanes(piece, blocks, search, piece.check, lanes.data())};
    for (simd::ScreenedBlock& block : blocks) block.queries = 1;
    simd::screen_stages(
        {codes, blocks, std::min(seed_stages, codes.stages().size()), {&screened, 1}}, survivors_);
  }
  // These turn a guess back into a gap, so that the guesses of different ranges compare.
  const float floor = query.coefficients.coefficients.floor;
  const auto length =
      static_cast<float>(query.coefficients.coefficients.scale * query.staged->length);
  size_t count = 0;
  for (const simd::Survivors& block : survivors_) {
    std::array<float, block_lanes> gaps;
    const float worst = bound_of(best.limit());
    uint32_t worse = 0;
    for (size_t lane = 0; lane < block_lanes; ++lane) {
      const float factor = BlockHead::factor_in(codes.heads()[block.block].words[lane]);
      gaps[lane] = floor - length * block.guesses[lane] / factor;
    }
    for (size_t lane = 0; lane < block_lanes; ++lane) worse |= uint32_t{gaps[lane] > worst} << lane;
    count += static_cast<size_t>(std::popcount(block.lanes));
    for_each_bit(block.lanes & ~worse, [&](size_t lane) {
      const uint32_t slot = codes.slots()[block.block * block_lanes + lane];
      if (belongs_to(piece, slot))
        best.offer(make_candidate(std::isnan(gaps[lane]) ? INFINITY : gaps[lane], slot));
    });
  }
  return count;
}

void CellReader::add_blocks(Range blocks, uint32_t searches) {
  blocks_.resize(blocks_.size() + blocks.count);
  auto number = static_cast<uint32_t>(blocks.first);
  for (simd::ScreenedBlock& block : std::span(blocks_).last(blocks.count))
    block = {number++, searches};
}

void CellReader::run(const PassTask& task) {
  uint32_t going = task.requests;
  for_each_bit(task.requests, [&](size_t search) {
    if (searches_[search].is_abandoned()) going ^= 1U << search;
  });
  if (going == 0) return;
  const auto hand_over = [&] {
    read_listed();
    for_each_bit(going,
                 [&](size_t search) { searches_[search].try_to_add(progress_[search].found); });
  };
  blocks_.clear();
  if (!task.is_in_run()) {
    list_uncoded(task, going);
    hand_over();
  } else if (task.parts.empty()) {
    add_blocks(task.units, going);
  }
  for (const PassTask::Part& part : task.parts) add_blocks(part.blocks, part.requests & going);
  for (std::span left(blocks_); !left.empty();) {
    size_t count = simd::most_screen_blocks(static_cast<size_t>(std::popcount(going)));
    for_each_bit(going, [&](size_t search) {
      if (searches_[search].limit() == no_candidate) count = blocks_without_limit;
    });
    count = std::min(count, left.size());
    screen(task, left.first(count));
    left = left.subspan(count);
    hand_over();
  }
  if (const size_t most = most_deferred_a_search * searches_.size(); deferred_.size() > most) {
    drop_ruled_out();
    if (deferred_.size() > most / 2) read_deferred(deferred_.size() - most / 2);
  }
  for_each_bit(going, [&](size_t search) {
    Progress& own = progress_[search];
    searches_[search].count(std::exchange(own.counts, {}), std::exchange(own.passed, 0),
                            std::exchange(own.kept, 0));
  });
}

bool CellReader::finish_some() {
  if (!std::exchange(is_finishing_, true)) drop_ruled_out();
  read_deferred(deferred_at_once);
  if (!deferred_.empty()) return true;
  for (size_t search = 0; search < progress_.size(); ++search) {
    searches_[search].add(progress_[search].found);
    if (progress_[search].counts.survived > 0)
      searches_[search].count(progress_[search].counts, 0, 0);
  }
  return false;
}

// Lists the rows of some blocks of a run that their searches cannot rule out. It spoils the blocks'
// bits.
void CellReader::screen(const PassTask& task, std::span<simd::ScreenedBlock> blocks) {
  std::array<size_t, simd::most_screen_queries> visits{};  // of blocks, by search
  uint32_t visiting = 0;
  for_each_stretch(blocks, [&](std::span<simd::ScreenedBlock> alike) {
    visiting |= alike[0].queries;
    for_each_bit(alike[0].queries, [&](size_t search) { visits[search] += alike.size(); });
  });
  std::array<simd::ScreenQuery, simd::most_screen_queries> queries;
  std::array<size_t, simd::most_screen_queries> owners;
  std::array<uint32_t, simd::most_screen_queries> query_bits{};  // by search
  std::array<uint16_t, simd::most_screen_pairs> all;
  size_t count = 0;
  for_each_bit(visiting, [&](size_t search) {
    const RowCheck check = check_of(task, search);
    const uint16_t* lanes =
        check == RowCheck::none && !progress_[search].masks_first()
            ? nullptr
            : choose_lanes(task, blocks, search, check, &all[count * blocks.size()]);
    const PreparedQuery& query = searches_[search].query(task.range);
    const std::optional<StageCutoff> cutoff = searches_[search].cutoff(task.range);
    ShortCodeCounts& counts = progress_[search].counts;
    if (cutoff) {
      progress_[search].screened += visits[search] * block_lanes;
      counts.screened += visits[search] * block_lanes;
      owners[count] = search;
      query_bits[search] = 1U << count;
      queries[count++] = {&*query.staged, *cutoff, lanes};
      return;
    }
    for (size_t i = 0; i < blocks.size(); ++i) {
      if ((blocks[i].queries >> search & 1) == 0) continue;
      counts.bypassed +=
          list_lanes(task, blocks[i].number, lanes != nullptr ? lanes[i] : all_lanes, search);
    }
  });
  if (count == 0) return;
  for_each_stretch(blocks, [&](std::span<simd::ScreenedBlock> alike) {
    uint32_t bits = 0;
    for_each_bit(alike[0].queries, [&](size_t search) { bits |= query_bits[search]; });
    for (simd::ScreenedBlock& block : alike) block.queries = bits;
  });
  const StagedBlocks& codes = index_.runs[task.source].run->codes;
  survivors_.clear();
  simd::screen_stages({codes, blocks, codes.stages().size(), std::span(queries).first(count)},
                      survivors_);
  for (const simd::Survivors& block : survivors_) {
    const size_t search = owners[block.query];
    Progress& own = progress_[search];
    const size_t likely = list_lanes(task, block.block, block.lanes & block.likely, search);
    own.counts.survived += likely;
    own.passed += likely;
    for_each_bit(static_cast<uint32_t>(block.lanes & ~block.likely), [&](size_t lane) {
      const uint32_t slot = codes.slots()[block.block * block_lanes + lane];
      if (!admits(task, slot, search)) return;
      ++own.passed;
      const float factor = BlockHead::factor_in(codes.heads()[block.block].words[lane]);
      deferred_.push_back({{slot, static_cast<uint16_t>(search), static_cast<uint16_t>(task.range)},
                           queries[block.query].cutoff.ceiling(block.slacks[lane], factor)});
    });
  }
}

// Drops the deferred rows that their searches' limits have come to rule out.
void CellReader::drop_ruled_out() {
  std::vector<double> floors(searches_.size() * ranges_.size(), -HUGE_VAL);
  for (size_t search = 0; search < searches_.size(); ++search) {
    for (size_t range = 0; range < ranges_.size() && progress_[search].screened > 0; ++range) {
      double& floor = floors[search * ranges_.size() + range];
      if (const std::optional<StageCutoff> cutoff = searches_[search].cutoff(range))
        floor = cutoff->floor;
      if (searches_[search].is_abandoned()) floor = HUGE_VAL;
    }
  }
  size_t kept = 0;
  for (const Deferred row : deferred_) {
    deferred_[kept] = row;
    kept += row.ceiling < floors[row.search * ranges_.size() + row.range] ? 0 : 1;
  }
  deferred_.resize(kept);
}

// Reads the last `count` of the deferred rows, or all if there are fewer.
void CellReader::read_deferred(size_t count) {
  const size_t left = deferred_.size() - std::min(count, deferred_.size());
  for (const Listed& row : std::span(deferred_).subspan(left)) {
    listed_.push_back(row);
    ++progress_[row.search].counts.survived;
  }
  deferred_.resize(left);
  read_listed();
}

// The lanes of each block that pass the search's sieve and mask; null for all. A block that is not
// for the search has none.
const uint16_t* CellReader::choose_lanes(const Piece& piece,
                                         std::span<const simd::ScreenedBlock> blocks, size_t search,
                                         RowCheck check, uint16_t* out) {
  if (check == RowCheck::none && searches_[search].request().mask.words.empty()) return nullptr;
  const uint32_t* slots = index_.runs[piece.source].run->codes.slots();
  const auto is_wanted = [&](size_t i) { return (blocks[i].queries >> search & 1) != 0; };
  for (size_t first = 0; first < blocks.size();) {
    if (!is_wanted(first)) {
      out[first++] = 0;
      continue;
    }
    size_t count = 1;
    while (count < 64 / block_lanes && first + count < blocks.size() && is_wanted(first + count) &&
           blocks[first + count].number == blocks[first].number + count) {
      ++count;
    }
    const uint64_t chosen = choose(
        {slots + blocks[first].number * block_lanes, count * block_lanes}, piece, search, check);
    for (size_t i = 0; i < count; ++i)
      out[first++] = static_cast<uint16_t>(chosen >> i * block_lanes);
  }
  return out;
}

// A bit for each of up to 64 slots that passes the search's sieve and mask. It counts those that
// the sieve keeps, unless the plan has.
uint64_t CellReader::choose(std::span<const uint32_t> slots, const Piece& piece, size_t search,
                            RowCheck check) {
  const ScanRequest& request = searches_[search].request();
  uint64_t chosen = UINT64_MAX >> (64 - slots.size());
  if (check != RowCheck::none) {
    std::array<uint32_t, 64> valid;
    for (size_t i = 0; i < slots.size(); ++i) {
      const bool belongs = belongs_to(piece, slots[i]);
      valid[i] = belongs ? slots[i] : 0;
      chosen ^= uint64_t{!belongs} << i;
    }
    if (check == RowCheck::sieve)
      chosen &= request.sieve.keeps(index_.values, std::span(valid).first(slots.size()));
    progress_[search].kept += static_cast<uint64_t>(std::popcount(chosen));
  }
  return request.mask.words.empty() ? chosen : chosen & simd::kept_slots(request.mask, slots);
}

// False for an empty lane, a stale row, and a row of another range.
bool CellReader::belongs_to(const Piece& piece, uint32_t slot) const {
  const Range range = ranges_[piece.range];
  if (slot - range.first >= range.count) return false;
  if (!piece.is_in_run()) return true;
  const CurrentRun& current = index_.runs[piece.source];
  return current.stale_rows() == 0 || current.slots->contains(slot);  // which misses the cache
}

// Whether a row that was not ruled out is one for the search to read.
bool CellReader::admits(const Piece& piece, uint32_t slot, size_t search) {
  if (!searches_[search].request().mask.leaves_out(slot)) return belongs_to(piece, slot);
  ++progress_[search].masked;
  return false;
}

// Returns how many rows it listed.
size_t CellReader::list_lanes(const Piece& piece, size_t block, uint32_t lanes, size_t search) {
  const uint32_t* slots = index_.runs[piece.source].run->codes.slots() + block * block_lanes;
  const size_t before = listed_.size();
  for_each_bit(lanes, [&](size_t lane) {
    if (!admits(piece, slots[lane], search)) return;
    listed_.push_back(
        {slots[lane], static_cast<uint16_t>(search), static_cast<uint16_t>(piece.range)});
  });
  return listed_.size() - before;
}

// Lists the rows of a task that has no short codes. Its searches take turns on a few rows at a
// time, which then stay in the cache.
void CellReader::list_uncoded(const PassTask& task, uint32_t searches) {
  std::array<uint32_t, 64> numbered;
  for (size_t first = task.units.first; first < task.units.end(); first += numbered.size()) {
    const size_t count = std::min(numbered.size(), task.units.end() - first);
    std::iota(numbered.begin(), numbered.end(), static_cast<uint32_t>(first));
    const std::span<const uint32_t> slots = task.source == Piece::unordered
                                                ? index_.unordered.subspan(first, count)
                                                : std::span(numbered).first(count);
    for_each_bit(searches, [&](size_t search) {
      for_each_bit(choose(slots, task, search, check_of(task, search)), [&](size_t i) {
        listed_.push_back(
            {slots[i], static_cast<uint16_t>(search), static_cast<uint16_t>(task.range)});
        ++progress_[search].counts.bypassed;
      });
    });
  }
}

// The rows lie anywhere, so each is prefetched while an earlier one is read.
void CellReader::read_listed() {
  const size_t ahead = divide_up(prefetched_bytes, index_.rows.size.code);
  const auto row_at = [&](size_t i) {
    return index_.rows.slice({listed_[std::min(i, listed_.size() - 1)].slot, 1});
  };
  for (size_t i = 0; i < std::min(ahead, listed_.size()); ++i) {
    const EncodedRows row = row_at(i);
    __builtin_prefetch(row.headers);
    for (size_t at = 0; at < row.size.code; at += 64) __builtin_prefetch(row.codes + at);
  }
  for (size_t i = 0; i < listed_.size(); ++i) {
    const EncodedRows row = row_at(i);
    const EncodedRows later = row_at(i + ahead);
    __builtin_prefetch(later.headers);
    const CellSearch& search = searches_[listed_[i].search];
    const PreparedQuery& query = search.query(listed_[i].range);
    int32_t dot = 0;
    simd::code_dots(query.codes, codes_of(row), 1, later.codes, &dot);
    const Candidate candidate =
        candidate_for(query.coefficients, *coefficients_of(row), dot, listed_[i].slot);
    if (candidate < search.limit() && candidate >= search.request().from)
      progress_[listed_[i].search].found.push_back(candidate);
  }
  listed_.clear();
}

}  // namespace pgexact
