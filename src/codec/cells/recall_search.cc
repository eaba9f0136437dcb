#include "codec/cells/recall_search.h"

#include <bitset>

#include "codec/cells/stage_kernel.h"

namespace pgexact {
namespace {

// A cell's shortfall is how far its mean row falls short of the wanted rows, in units of its
// spread. It is cut into steps, of which the first and the last take all beyond them.
constexpr size_t shortfall_steps = 256;
constexpr float steps_per_shortfall = 200;
constexpr float least_shortfall = -0.28F;
// A level is that step plus this weight times the logarithm of the blocks in nearer cells. Alone,
// the shortfall spends too much on hard queries and the rank too little. With this weight, passages
// and questions get the same recall from one reach.
constexpr double rank_weight = 8;

// A row is allowed this share of its rounding errors, which point towards the query only by chance.
constexpr float granted_error_share = 0.4F;
// The tail of a near row does point towards the query, about as much as the whole row does. So it
// is allowed the share that their cosine is, plus this.
constexpr float granted_tail_margin = 0.12F;

// Reading a row's int8 code takes as long as screening so many rows.
constexpr double screened_per_read_row = 16;

constexpr auto product_unit = static_cast<float>(1 / (sketch_scale * query_sketch_scale));

int log4(double number) { return static_cast<int>(std::floor(std::log2(number) / 2)); }

bool may_approximate(const ScanRequest& request, const RequestPlan& plan) {
  return request.recall.is_set() && request.from == 0 && plan.rows >= least_refined_rows;
}

RecallControl::Kind kind_of(const ScanRequest& request, const RequestPlan& plan) {
  size_t kept = 1;
  for (const Range range : request.ranges) kept += request.mask.count_kept(range);
  // The boundaries lie between the round numbers that people use.
  return {log4(2.0 * static_cast<double>(request.recall.rows)),
          log4(static_cast<double>(plan.rows)),
          log4(1.4 * static_cast<double>(request.slots()) / static_cast<double>(kept))};
}

}  // namespace

std::vector<CellShape> shapes_of(const CellRun& run) {
  const CellDirectory& directory = run.directory;
  const size_t dims = run.codes.stages()[0].dims;
  std::vector<CellShape> shapes;
  for (size_t cell = 0; cell + 1 < directory.cell_starts.size(); ++cell) {
    const Range blocks = directory.blocks_of(cell);
    double rows = 0;
    std::array<double, 4> sums{};  // of the rows' lengths, their offsets, and the squares of both
    for (const BlockHead& head : std::span(run.codes.heads() + blocks.first, blocks.count)) {
      for (size_t lane = 0; lane < block_lanes; ++lane) {
        const double length = 1 / BlockHead::factor_in(head.words[lane]);
        const double offset = head.offsets[lane] * length;
        if (length < 0 || std::isnan(offset)) continue;
        ++rows;
        std::ranges::transform(sums, std::array{length, offset, length * length, offset * offset},
                               sums.begin(), std::plus());
      }
    }
    const double unit = sums[0] / rows / sketch_scale;
    const double offset = sums[1] / rows;
    double centre_squares = 0;
    for (const int8_t code : std::span(&directory.centres[cell * dims], dims))
      centre_squares += std::pow(code * unit, 2);
    shapes.push_back({static_cast<float>(sums[0] / rows), static_cast<float>(offset),
                      static_cast<float>(std::max(0.0, sums[2] / rows - centre_squares)),
                      static_cast<float>(std::max(0.0, sums[3] / rows - offset * offset))});
  }
  return shapes;
}

bool RecallSearch::suits(const CellSearch& search) {
  return may_approximate(search.request(), search.plan()) && search.seeded_target() != no_candidate;
}

size_t RecallSearch::likely_rows(const OrderedRows& index, const ScanRequest& request,
                                 const RequestPlan& plan) {
  if (!may_approximate(request, plan)) return plan.rows;
  const double work =
      index.recall.with(kind_of(request, plan), std::mem_fn(&RecallCalibration::next_work));
  return static_cast<size_t>(std::min(work, static_cast<double>(plan.rows)));
}

RecallSearch::RecallSearch(const OrderedRows& index, CellSearch& search)
    : index_(index),
      search_(search),
      kind_(kind_of(search.request(), search.plan())),
      planned_rows_(static_cast<double>(search.plan().rows)) {
  const auto [is_audit, reach] = index.recall.with(kind_, [&](RecallCalibration& calibration) {
    return std::pair(calibration.takes_audit(planned_rows_),
                     calibration.reach_for(search.request().recall.share));
  });
  if (!is_audit && !reach) return;
  find_levels();
  report_.kind = is_audit ? RecallReport::Kind::audit : RecallReport::Kind::approximate;
  if (is_audit) return;
  reach_ = reach;
  search.approximate(plan_without_cells(),
                     std::bind_front(&RecallSearch::with_granted_errors, this));
  report_.visited = static_cast<double>(search.plan().rows) / planned_rows_;
}

void RecallSearch::find_levels() {
  std::array<double, shortfall_steps> blocks{};
  std::vector<int32_t> products;
  size_t least_step = shortfall_steps;
  for (const RequestPlan::Step& step : search_.plan().steps) {
    const PreparedQuery& query = search_.query(step.range);
    Cells& cells = cells_.emplace_back(Cells{step, 0, {}});
    if (!step.is_in_run() || !query.staged) continue;
    const std::optional<StageCutoff> cutoff =
        stage_cutoff(query.coefficients, *query.staged, search_.seeded_target());
    if (!cutoff) continue;
    const CellRun& run = *index_.runs[step.source].run;
    const Range numbers = run.directory.cells_in(step.units);
    cells.first = numbers.first;
    cells.levels.resize(numbers.count);
    run.directory.multiply_centres(numbers, query.staged->sketch, products);
    const float weight = cutoff->offset_weight;
    for (size_t i = 0; i < numbers.count; ++i) {
      const CellShape& shape = run.shapes[numbers.first + i];
      const float mean =
          static_cast<float>(products[i]) * shape.length * product_unit + weight * shape.offset;
      const float shortfall = (-cutoff->factor_weight - mean) /
                              std::sqrt(shape.variance + weight * weight * shape.offset_variance);
      // NaN becomes the first step.
      const float place = std::max(0.F, (shortfall - least_shortfall) * steps_per_shortfall);
      cells.levels[i] = static_cast<uint16_t>(std::min<float>(place, shortfall_steps - 1));
    }
    const auto nearest =
        static_cast<size_t>(std::ranges::min_element(cells.levels) - cells.levels.begin());
    if (cells.levels[nearest] < least_step) {
      least_step = cells.levels[nearest];
      const CellShape& shape = run.shapes[numbers.first + nearest];
      const float cosine = (-cutoff->factor_weight - weight * shape.offset) / shape.length;
      cosine_ = std::isfinite(cosine) ? cosine : 1;
    }
    for (size_t i = 0; i < numbers.count; ++i)
      blocks[cells.levels[i]] +=
          static_cast<double>(run.directory.blocks_of(numbers.first + i).count);
  }
  std::array<uint16_t, shortfall_steps> levels{};
  double nearer = 1;
  for (size_t step = 0; step < shortfall_steps; nearer += blocks[step++]) {
    if (blocks[step] == 0) continue;
    const double rank = nearer + blocks[step] / 2;
    levels[step] = static_cast<uint16_t>(step + static_cast<size_t>(rank_weight * std::log(rank)));
  }
  for (Cells& cells : cells_) {
    for (uint16_t& level : cells.levels) level = levels[level];
  }
}

StagedQuery RecallSearch::with_granted_errors(StagedQuery query) const {
  for (StagedQuery::Stage& stage : query.stages) {
    stage.weights.error_weight *= granted_error_share;
    stage.weights.tail_weight *=
        std::clamp(cosine_ + granted_tail_margin, granted_error_share, 1.F);
  }
  return query;
}

// Its count of rows still has those of the cells within the reach.
RequestPlan RecallSearch::plan_without_cells() const {
  RequestPlan plan{.counted_rows = search_.plan().counted_rows};
  for (const auto& [step, first, levels] : cells_) {
    if (levels.empty()) plan.add(step);
    for (size_t i = 0; i < levels.size(); ++i) {
      if (levels[i] > *reach_) continue;
      plan.rows += block_lanes * index_.runs[step.source].run->directory.blocks_of(first + i).count;
    }
  }
  return plan;
}

std::vector<PassTask> RecallSearch::tasks_of(std::span<const RecallSearch* const> searches) {
  struct Visits {
    const CellDirectory* directory;
    std::vector<std::array<uint32_t, 3>> by_cell;  // the masks of a PassTask
  };
  std::map<std::pair<size_t, size_t>, Visits> pieces;  // by source and range
  size_t rows = 0;
  for (size_t number = 0; number < searches.size(); ++number) {
    const RecallSearch* search = searches[number];
    if (search == nullptr || !search->reach_) continue;
    rows += search->search_.plan().rows;
    for (const auto& [step, first, levels] : search->cells_) {
      if (levels.empty()) continue;
      Visits& visits = pieces[{step.source, step.range}];
      visits.directory = &search->index_.runs[step.source].run->directory;
      visits.by_cell.resize(visits.directory->cell_starts.size() - 1);
      const auto mark = [&, &own = levels, start = first](size_t mask) {
        for (size_t i = 0; i < own.size(); ++i)
          visits.by_cell[start + i][mask] |= uint32_t{own[i] <= *search->reach_} << number;
      };
      mark(0);
      if (step.check != RowCheck::none) mark(step.check == RowCheck::count ? 1 : 2);
    }
  }
  std::vector<PassTask> tasks;
  for (const auto& [piece, visits] : pieces) {
    size_t room = 0;  // in the last task, in blocks
    for (size_t cell = 0; cell < visits.by_cell.size(); ++cell) {
      const auto [requests, counting, sieving] = visits.by_cell[cell];
      if (requests == 0) continue;
      // A request checks all the rows of a task in the same way.
      if (room == 0 || (((tasks.back().counting ^ counting) | (tasks.back().sieving ^ sieving)) &
                        tasks.back().requests & requests) != 0) {
        tasks.push_back({{piece.first, piece.second, {}}, 0, 0, 0});
        room = blocks_per_task(rows);
      }
      PassTask& task = tasks.back();
      const Range blocks = visits.directory->blocks_of(cell);
      task.parts.push_back({blocks, requests});
      task.requests |= requests;
      task.counting |= counting;
      task.sieving |= sieving;
      room -= std::min(room, blocks.count);
    }
  }
  return tasks;
}

// Whether an approximate search that visited this lane would read its row.
bool RecallSearch::survives(const Piece& step, size_t lane, Candidate limit) const {
  const PreparedQuery& query = search_.query(step.range);
  const StagedQuery granted = with_granted_errors(*query.staged);
  const std::optional<StageCutoff> cutoff = stage_cutoff(query.coefficients, granted, limit);
  if (!cutoff) return true;
  const auto lanes = static_cast<uint16_t>(1U << lane % block_lanes);
  const simd::ScreenQuery screened{&granted, *cutoff, &lanes};
  const StagedBlocks& codes = index_.runs[step.source].run->codes;
  std::vector<simd::Survivors> survivors;
  const simd::ScreenedBlock block{static_cast<uint32_t>(lane / block_lanes)};
  simd::screen_stages({codes, {&block, 1}, codes.stages().size(), {&screened, 1}}, survivors);
  return !survivors.empty();
}

// A row that is in no cell is always read, and so has level 0.
std::vector<size_t> RecallSearch::levels_of(std::span<const Candidate> best,
                                            Candidate limit) const {
  std::vector<uint32_t> slots(best.size());
  std::ranges::transform(best, slots.begin(), slot_of);
  std::ranges::sort(slots);
  std::bitset<size_t{1} << 14> hashes;
  for (const uint32_t slot : slots) hashes.set(slot % hashes.size());
  std::vector<size_t> needed;
  for (const auto& [step, first, levels] : cells_) {
    for (size_t i = 0; i < levels.size(); ++i) {
      const auto& [run, current] = index_.runs[step.source];
      const Range blocks = run->directory.blocks_of(first + i);
      const uint32_t* own = run->codes.slots();
      for (size_t lane = blocks.first * block_lanes; lane < blocks.end() * block_lanes; ++lane) {
        if (!hashes[own[lane] % hashes.size()] || !std::ranges::binary_search(slots, own[lane]) ||
            !current->contains(own[lane]) ||
            !search_.request().ranges[step.range].contains(own[lane]))
          continue;
        needed.push_back(survives(step, lane, limit) ? levels[i] : RecallCalibration::levels);
      }
    }
  }
  needed.resize(best.size());
  return needed;
}

void RecallSearch::finish(Batch& batch) {
  const ShortCodeCounts& counts = batch.short_codes;
  const double work =
      static_cast<double>(counts.screened) +
      screened_per_read_row * static_cast<double>(counts.survived + counts.bypassed);
  const RecallTarget& target = search_.request().recall;
  if (report_.kind == RecallReport::Kind::audit) {
    std::ranges::sort(batch.candidates);
    const std::vector<size_t> needed =
        levels_of(std::span(batch.candidates).first(std::min(target.rows, batch.candidates.size())),
                  batch.limit);
    const std::optional<double> measured =
        index_.recall.with(kind_, [&](RecallCalibration& calibration) {
          return calibration.add_audit(needed, target.share, work - planned_rows_);
        });
    report_ = measured ? RecallReport{.kind = report_.kind, .measured = *measured} : RecallReport{};
  } else {
    index_.recall.with(kind_,
                       [&](RecallCalibration& calibration) { calibration.add_search(work); });
  }
  batch.recall = report_;
}

}  // namespace pgexact
