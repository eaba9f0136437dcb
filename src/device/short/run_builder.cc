#include "device/short/run_builder.h"

#include <numeric>

#include "codec/cells/recall_search.h"
#include "codec/int8/int8_codec.h"
#include "device/short/host_part.h"
#include "device/short/short_codes.h"

namespace pgexact {
namespace {

// A search that needs a thread waits for it to end a piece of this many rows.
constexpr size_t piece_rows = 32;

// Each step waits for a pass to yield. So a large run reads up to this many times the usual rows at
// once, to keep to about this many steps for each reading.
constexpr size_t longest_step = 4;
constexpr size_t wanted_steps = 24;

// Each slot's number and lane.
constexpr size_t listing_bytes = 2 * sizeof(uint32_t);

// The most that a builder takes for each slot. Empty lanes and the directory add up to an eighth to
// the codes, if the tenants' sizes are the worst for that.
size_t slot_bytes(const StageCoder& coder) {
  const size_t code_bytes = divide_up(StagedBlocks::block_bytes(coder.stages()), block_lanes);
  const size_t ordering_bytes = coder.sketch_dims() + sizeof(uint64_t) + ordering_row_bytes;
  return listing_bytes + std::max(ordering_bytes, code_bytes + code_bytes / 8 + 2);
}

// And besides, for its last blocks and for the set of its slots, which lie in a span of so many.
size_t fixed_bytes(const StageCoder& coder, size_t span) {
  return 4 * StagedBlocks::block_bytes(coder.stages()) + span / 8;
}

}  // namespace

RunBuilder::RunBuilder(std::shared_ptr<const StageCoder> coder, SlotSet slots,
                       std::optional<size_t> tenant_column, Budget& memory)
    : coder_(std::move(coder)),
      given_(std::move(slots)),
      tenant_column_(tenant_column),
      memory_(memory),
      scratch_(memory.take(given_.size() * slot_bytes(*coder_) +
                           fixed_bytes(*coder_, given_.span().count))) {}

size_t RunBuilder::most_slots(const StageCoder& coder, size_t span, size_t bytes) {
  return (bytes - std::min(bytes, fixed_bytes(coder, span))) / slot_bytes(coder);
}

std::function<void()> RunBuilder::next_step(IndexPart& part,
                                            const std::function<void(uint32_t)>& on_free,
                                            ThreadPool& pool) {
  const std::shared_ptr<RunBuilder> self = shared_from_this();
  if (phase_ == Phase::listing) return [self] { self->list(); };
  if (phase_ == Phase::ordering) return [self, &pool] { self->order(pool); };
  const EncodedRows rows = read_next(part, pool);
  if (phase_ == Phase::encoding) return [self, rows, &pool] { self->encode(rows, pool); };

  const ValueTable values = part.on_host()->values();
  for (size_t i = 0; i < rows.count; ++i) {
    const uint32_t slot = slots_[done_ + i];
    if (coefficients_of(rows)[i].scale < 0) on_free(slot);
    if (tenant_column_) tenants_[done_ + i] = values.at(slot, *tenant_column_);
  }
  return [self, rows, &pool] { self->sketch(rows, pool); };
}

EncodedRows RunBuilder::read_next(IndexPart& part, const ThreadPool& pool) {
  const RowSize size = part.on_host()->rows().size;
  const size_t usual = rows_per_step(size, pool);
  const size_t most = std::min(
      slots_.size(), std::clamp(slots_.size() / wanted_steps, usual, longest_step * usual));
  if (!buffer_) buffer_.emplace(size, most);
  const size_t count = std::min(most, slots_.size() - done_);
  part.read(std::span(slots_).subspan(done_, count), buffer_->space());
  return buffer_->space().rows(count);
}

void RunBuilder::advance(size_t rows, Phase next) {
  done_ += rows;
  if (done_ < slots_.size()) return;
  done_ = 0;
  phase_ = next;
}

void RunBuilder::list() {
  slots_ = given_.list();
  tenants_.resize(slots_.size());
  sketches_ = Array<int8_t>(slots_.size() * coder_->sketch_dims());
  phase_ = Phase::sketching;
}

void RunBuilder::sketch(const EncodedRows& rows, ThreadPool& pool) {
  constexpr size_t step = 4 * piece_rows;
  pool.run(divide_up(rows.count, step), [&](size_t i) {
    coder_->sketch(rows.slice(Range{i * step, step}.within({0, rows.count})),
                   &sketches_[(done_ + i * step) * coder_->sketch_dims()]);
  });
  for (size_t i = 0; i < rows.count; ++i) {
    if (coefficients_of(rows)[i].scale < 0) slots_[done_ + i] = no_slot;
  }
  advance(rows.count, Phase::ordering);
}

void RunBuilder::drop_free_slots() {
  const size_t dims = coder_->sketch_dims();
  size_t count = 0;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i] == no_slot) continue;
    if (count < i) std::copy_n(&sketches_[i * dims], dims, &sketches_[count * dims]);
    tenants_[count] = tenants_[i];
    slots_[count++] = slots_[i];
  }
  slots_.resize(count);
  tenants_.resize(count);
}

void RunBuilder::order(ThreadPool& pool) {
  drop_free_slots();
  if (slots_.empty()) return advance(0, Phase::done);

  CellOrder order = order_rows(sketches_.data(), coder_->sketch_dims(), tenants_, pool);
  const size_t blocks = order.directory.cell_starts.back();
  const size_t bytes = blocks * StagedBlocks::block_bytes(coder_->stages()) +
                       order.directory.bytes() + given_.bytes() +
                       order.directory.cell_starts.size() * sizeof(CellShape);
  // The codes take no memory until they are written, by when the sketches have gone.
  const Range span{slots_.front(), slots_.back() + size_t{1} - slots_.front()};
  run_ = std::make_shared<CellRun>(CellRun{std::move(order.directory),
                                           StagedBlocks(coder_->stages(), blocks), tenant_column_,
                                           span, slots_.size()});
  memory_.raise(scratch_, bytes + slots_.size() * listing_bytes);
  run_->memory = scratch_.split(bytes);
  lanes_ = std::move(order.lanes);
  sketches_ = {};
  tenants_ = std::vector<uint64_t>();
  for (const uint32_t end : std::span(run_->directory.cell_starts).subspan(1))
    StageCoder::clear(run_->codes, end - 1);
  phase_ = Phase::encoding;
}

void RunBuilder::encode(const EncodedRows& rows, ThreadPool& pool) {
  std::vector<double> looseness(divide_up(rows.count, piece_rows));
  pool.run(looseness.size(), [&](size_t i) {
    const Range piece = Range{i * piece_rows, piece_rows}.within({0, rows.count});
    const std::span lanes = std::span(lanes_).subspan(done_ + piece.first, piece.count);
    for (size_t row = 0; row < piece.count; ++row)
      run_->codes.slots()[lanes[row]] = slots_[done_ + piece.first + row];
    looseness[i] = coder_->encode(rows.slice(piece), lanes, run_->codes);
  });
  run_->looseness += std::reduce(looseness.begin(), looseness.end());
  if (done_ + rows.count == slots_.size()) run_->shapes = shapes_of(*run_);
  advance(rows.count, Phase::done);
}

}  // namespace pgexact
