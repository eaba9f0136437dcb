#include "device/short/short_codes.h"

#include <numeric>

namespace pgexact {

void ShortCodes::mark_stale(std::span<const uint32_t> numbers) {
  if (numbers.empty()) return;
  store_->write(numbers, std::vector(numbers.size(), ShortBlock{{}, -1, 0}), {});
}

void ShortCodes::grow(size_t blocks) {
  store_->grow(blocks);
  std::vector<uint32_t> added(blocks - blocks_.size());
  std::iota(added.begin(), added.end(), static_cast<uint32_t>(blocks_.size()));
  mark_stale(added);
  blocks_.resize(blocks);
}

void ShortCodes::invalidate(std::span<const uint32_t> numbers) {
  std::vector<uint32_t> spoilt;
  for (const uint32_t number : numbers) {
    const State before = std::exchange(blocks_[number].state, State::queued);
    if (before != State::queued) queue_.push_back(number);
    if (before == State::fresh) spoilt.push_back(number);
  }
  mark_stale(spoilt);
}

std::function<void()> ShortCodes::begin_encoding(ThreadPool& pool) {
  constexpr size_t block_rows = ShortLayout::block_rows;
  // Searches wait while the rows are read, so these are a millisecond's worth.
  const size_t most_bytes = std::min<size_t>(pool.size(), 16) << 19;
  const size_t count = std::min(queue_.size(), divide_up(most_bytes, block_rows * size_.code));
  const size_t block_bytes = coder_->layout().block_bytes();
  encoding_ = std::make_shared<Encoding>(
      Encoding{{}, std::vector<ShortBlock>(count), Array<std::byte>(count * block_bytes)});
  std::vector<uint32_t> slots(count * block_rows);
  for (size_t i = 0; i < count; ++i, queue_.pop_front()) {
    encoding_->numbers.push_back(queue_.front());
    blocks_[queue_.front()].state = State::encoding;
    std::ranges::generate(std::span(slots).subspan(i * block_rows, block_rows),
                          [slot = queue_.front() * block_rows]() mutable { return slot++; });
  }
  const auto rows = std::make_shared<EncodedBuffer>(size_, slots.size());
  part_.read(slots, rows->space());
  return [rows, block_bytes, coder = coder_, out = encoding_, &pool] {
    const std::vector<Stretch> groups =
        cut_ranges(std::array{Range{0, rows->rows().count}}, slot_group);
    pool.run(groups.size(), [&](size_t i) {
      const size_t block = groups[i].slots.first / block_rows;
      coder->encode(rows->rows().slice(groups[i].slots), &out->codes[block * block_bytes],
                    &out->blocks[block]);
    });
    out->done = true;
  };
}

void ShortCodes::end_encoding() {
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

double ShortCodes::looseness(std::span<const uint16_t> used) const {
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
