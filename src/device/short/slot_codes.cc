#include "device/short/slot_codes.h"

#include <numeric>

namespace pgexact {

void SlotCodes::mark_stale(std::span<const uint32_t> numbers) {
  if (numbers.empty()) return;
  store_->write(numbers, std::vector(numbers.size(), ShortBlock{{}, -1, 0}), {});
}

void SlotCodes::grow(size_t slots) {
  const size_t blocks = slots / ShortLayout::block_rows;
  store_->grow(blocks);
  std::vector<uint32_t> added(blocks - blocks_.size());
  std::iota(added.begin(), added.end(), static_cast<uint32_t>(blocks_.size()));
  mark_stale(added);
  blocks_.resize(blocks);
}

void SlotCodes::invalidate(std::span<const uint32_t> numbers) {
  std::vector<uint32_t> spoilt;
  for (const uint32_t number : numbers) {
    const State before = std::exchange(blocks_[number].state, State::queued);
    if (before != State::queued) queue_.push_back(number);
    if (before == State::fresh) spoilt.push_back(number);
  }
  mark_stale(spoilt);
}

void SlotCodes::note_write(std::span<const uint32_t> slots, const EncodedRows& /*rows*/) {
  std::vector<uint32_t> numbers(slots.size());
  std::ranges::transform(slots, numbers.begin(),
                         [](uint32_t slot) { return slot / ShortLayout::block_rows; });
  invalidate(numbers);
}

bool SlotCodes::is_complete() const {
  // Fewer stale blocks than this cost the passes less than a turn to encode them would.
  constexpr size_t blocks_per_stale = 1024;
  return queue_.size() <= blocks_.size() / blocks_per_stale;
}

std::function<void()> SlotCodes::begin_step(size_t /*room*/, ThreadPool& pool) {
  constexpr size_t lanes = ShortLayout::block_rows;
  const size_t count = std::min(queue_.size(), rows_per_step(size_, pool) / lanes);
  const size_t block_bytes = coder_->layout().block_bytes();
  encoding_ = std::make_shared<Encoding>(
      Encoding{{}, std::vector<ShortBlock>(count), Array<std::byte>(count * block_bytes)});
  std::vector<uint32_t> slots(count * lanes);
  for (size_t i = 0; i < count; ++i, queue_.pop_front()) {
    encoding_->numbers.push_back(queue_.front());
    blocks_[queue_.front()].state = State::encoding;
    std::ranges::generate(std::span(slots).subspan(i * lanes, lanes),
                          [slot = queue_.front() * lanes]() mutable { return slot++; });
  }
  const auto rows = std::make_shared<EncodedBuffer>(size_, slots.size());
  part_.read(slots, rows->space());
  return [rows, block_bytes, coder = coder_, out = encoding_, &pool] {
    const std::vector<Stretch> groups =
        cut_ranges(std::array{Range{0, rows->rows().count}}, slot_group);
    pool.run(groups.size(), [&](size_t i) {
      const size_t block = groups[i].slots.first / lanes;
      coder->encode(rows->rows().slice(groups[i].slots), &out->codes[block * block_bytes],
                    &out->blocks[block]);
    });
    out->done = true;
  };
}

void SlotCodes::end_step() {
  const std::shared_ptr<Encoding> encoding = std::exchange(encoding_, nullptr);
  if (encoding == nullptr) return;
  if (!encoding->done) return invalidate(encoding->numbers);
  for (size_t i = 0; i < encoding->numbers.size(); ++i) {
    Block& block = blocks_[encoding->numbers[i]];
    ShortBlock& made = encoding->blocks[i];
    block.looseness = std::reduce(std::begin(made.error_units), std::end(made.error_units));
    // A block that was written meanwhile is in the queue again.
    if (block.state == State::encoding) block.state = State::fresh;
    if (block.state != State::fresh) made.largest_error = -1;
  }
  store_->write(
      encoding->numbers, encoding->blocks,
      {encoding->codes.data(), encoding->numbers.size() * coder_->layout().block_bytes()});
}

double SlotCodes::looseness(std::span<const uint16_t> used) const {
  double sum = 0;
  size_t count = 0;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (blocks_[i].state != State::fresh || used[i] == 0) continue;
    sum += blocks_[i].looseness;
    ++count;
  }
  return sum / static_cast<double>(std::max<size_t>(count, 1));
}

}  // namespace pgexact
