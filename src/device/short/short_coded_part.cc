#include "device/short/short_coded_part.h"

#include <numeric>
#include <random>

#include "codec/int8/int8_codec.h"
#include "codec/short/fit.h"

namespace pgexact {
namespace {

constexpr size_t block_rows = ShortLayout::block_rows;
// A batch of more than this share of the slots lets too many rows through.
constexpr size_t slots_per_wanted = 256;
// One stale block in so many is not worth a turn on the device, and one in so many spoils a pass.
constexpr size_t blocks_per_tolerated = 1024;
constexpr size_t blocks_per_spoiling = 8;
constexpr double most_drift = 1.1;

}  // namespace

ShortCodeNeeds short_code_needs(ShortCodeTerms terms, RowSize size, size_t slots) {
  if (slots < terms.least_rows || size.code < least_short_dims || size.code > most_short_dims)
    return {};
  return {static_cast<size_t>(most_short_memory * static_cast<double>(size.code)) + 8,
          short_fit_bytes(size.code)};
}

// Short codes must not crowd out an index or a job, so unless memory was kept for them, they leave
// a quarter of it free.
bool ShortCodedPart::has_room(size_t bytes) const {
  return device_.memory().used() + bytes <= device_.memory().limit() / 4 * (has_reserve_ ? 4 : 3);
}

size_t ShortCodedPart::store_bytes(size_t blocks) const {
  return blocks * (coder_->layout().block_bytes() + sizeof(ShortBlock));
}

void ShortCodedPart::drop_store() {
  store_.reset();
  encoding_.reset();
  queue_.clear();
  complete_bytes_ = 0;
}

void ShortCodedPart::grow_store(size_t old_blocks) try {
  if (!has_room(store_bytes(blocks_.size() - old_blocks))) return drop_store();
  store_->grow(blocks_.size());
  std::vector<uint32_t> added(blocks_.size() - old_blocks);
  std::iota(added.begin(), added.end(), static_cast<uint32_t>(old_blocks));
  mark_stale(added);
  if (complete_bytes_ > 0) complete_bytes_ = store_bytes(blocks_.size());
} catch (const std::bad_alloc&) {
  drop_store();
}

void ShortCodedPart::mark_stale(std::span<const uint32_t> numbers) {
  if (numbers.empty()) return;
  store_->write(numbers, std::vector(numbers.size(), ShortBlock{{}, -1, 0}), {});
}

void ShortCodedPart::grow(size_t slots) {
  const size_t old_blocks = blocks_.size();
  blocks_.reserve(slots / block_rows);
  plain_->grow(slots);
  blocks_.resize(slots / block_rows);
  if (store_) grow_store(old_blocks);
}

void ShortCodedPart::write(std::span<const uint32_t> slots, const EncodedRows& rows) {
  if (terms_.least_rows == SIZE_MAX) return plain_->write(slots, rows);
  written_ += slots.size();
  try {
    std::vector<uint32_t> spoilt;
    for (size_t i = 0; i < slots.size(); ++i) {
      const auto number = static_cast<uint32_t>(slots[i] / block_rows);
      BlockState& block = blocks_[number];
      const unsigned bit = 1U << slots[i] % block_rows;
      block.used = coefficients_of(rows)[i].scale > 0 ? block.used | bit : block.used & ~bit;
      const State before = std::exchange(block.state, State::queued);
      if (store_ && before != State::queued) queue_.push_back(number);
      if (store_ && before == State::fresh) spoilt.push_back(number);
    }
    mark_stale(spoilt);
  } catch (const std::bad_alloc&) {
    drop_store();
  }
  plain_->write(slots, rows);
}

std::function<void()> ShortCodedPart::improve() try {
  if (fit_ != nullptr) end_fit(*std::exchange(fit_, nullptr));
  if (encoding_ != nullptr) end_encoding(*std::exchange(encoding_, nullptr));
  if (queue_.size() > blocks_.size() / blocks_per_tolerated) return begin_encoding();
  if (store_ && complete_bytes_ == 0) {
    fitted_looseness_ = looseness();
    complete_bytes_ = store_bytes(blocks_.size());
  }
  return needs_fit() ? begin_fit() : nullptr;
} catch (...) {
  drop_store();
  throw;
}

std::function<void()> ShortCodedPart::begin_encoding() {
  ThreadPool& pool = device_.joins().threads();
  // Searches wait while the rows are read, so these are a millisecond's worth.
  const size_t bytes = std::min<size_t>(pool.size(), 16) << 19;
  const size_t count = std::min(queue_.size(), divide_up(bytes, block_rows * size_.code));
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
  plain_->read(slots, rows->space());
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

void ShortCodedPart::end_encoding(Encoding& encoding) {
  if (!encoding.done) return drop_store();
  for (size_t i = 0; i < encoding.numbers.size(); ++i) {
    BlockState& block = blocks_[encoding.numbers[i]];
    ShortBlock& made = encoding.blocks[i];
    block.looseness = std::reduce(std::begin(made.error_units), std::end(made.error_units));
    // A block that was written meanwhile is in the queue again.
    if (block.state == State::encoding) block.state = State::fresh;
    if (block.state != State::fresh) made.largest_error = -1;
  }
  store_->write(encoding.numbers, encoding.blocks,
                {encoding.codes.data(), encoding.numbers.size() * coder_->layout().block_bytes()});
}

// The mean error of the blocks that have rows. Rows unlike the sample have larger errors.
double ShortCodedPart::looseness() const {
  double sum = 0;
  size_t count = 0;
  for (const BlockState& block : blocks_) {
    if (block.state != State::fresh || block.used == 0) continue;
    sum += block.looseness;
    ++count;
  }
  return sum / static_cast<double>(std::max<size_t>(count, 1));
}

bool ShortCodedPart::needs_fit() {
  if (written_ <= due_at_) return false;
  written_ = 0;
  due_at_ = blocks_.size() * block_rows / (store_ ? 32 : 2);
  return !store_ || looseness() > most_drift * fitted_looseness_;
}

std::function<void()> ShortCodedPart::begin_fit() {
  if (size_.code < least_short_dims || size_.code > most_short_dims) return nullptr;
  std::vector<uint32_t> used;
  for (uint32_t slot = 0; slot < blocks_.size() * block_rows; ++slot) {
    if ((blocks_[slot / block_rows].used >> slot % block_rows & 1) != 0) used.push_back(slot);
  }
  if (const size_t least = std::max(terms_.least_rows, 2 * short_sample_rows);
      used.size() < least) {
    due_at_ = least - used.size() - 1;
    return nullptr;
  }
  if (!has_room(short_fit_bytes(size_.code))) return nullptr;
  const auto scratch =
      std::make_shared<Budget::Share>(device_.memory().try_take(short_fit_bytes(size_.code)));
  std::vector<uint32_t> slots(short_sample_rows);
  std::minstd_rand random(1);
  for (size_t i = 0; i < slots.size(); ++i) {
    // In a scattered order, since the first rows of the sample serve as its queries; and at uneven
    // steps, since a table that repeats itself would otherwise give each row a twin.
    const size_t stretch = i * 2531 % slots.size() * used.size() / slots.size();
    slots[i] = used[stretch + random() % (used.size() / slots.size())];
  }
  const auto sample = std::make_shared<EncodedBuffer>(size_, slots.size());
  plain_->read(slots, sample->space());
  fit_ = std::make_shared<Fit>();
  return [scratch, sample, count = used.size(), cost = terms_.survivor_cost, out = fit_,
          &pool = device_.joins().threads()] {
    out->coder = fit_short_coder(sample->rows(), count, cost, pool);
  };
}

void ShortCodedPart::end_fit(Fit& fit) {
  drop_store();
  if (!fit.coder) return;
  coder_ = std::make_shared<ShortCoder>(std::move(*fit.coder));
  store_ = plain_->make_short_store(*coder_);
  for (uint32_t number = 0; number < blocks_.size(); ++number) {
    if (blocks_[number].state == State::unwritten) continue;
    blocks_[number].state = State::queued;
    queue_.push_back(number);
  }
  failures_ = rest_ = 0;
  grow_store(0);
}

bool ShortCodedPart::tries_short_codes(std::span<const ScanRequest> requests) {
  const auto wants_many = [&](const ScanRequest& one) {
    return one.least() > blocks_.size() * block_rows / slots_per_wanted;
  };
  if (complete_bytes_ == 0 || queue_.size() > blocks_.size() / blocks_per_spoiling ||
      std::ranges::any_of(requests, wants_many) || !store_->suits(requests)) {
    return false;
  }
  if (rest_ == 0) return true;
  --rest_;
  return false;
}

std::vector<Batch> ShortCodedPart::scan(std::span<const ScanRequest> requests) {
  if (!tries_short_codes(requests)) return plain_->scan(requests);
  ShortBatches found(requests.size());
  try {
    found = store_->scan(requests);
  } catch (const OutOfDeviceMemory&) {  // NOLINT(bugprone-empty-catch): an int8 pass needs less
  }
  std::vector<ScanRequest> left;
  bool served = false;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!found[i]) left.push_back(requests[i]);
    // A sieve may have left them little to do.
    const size_t read =
        !found[i] ? SIZE_MAX : found[i]->short_codes.survived + found[i]->short_codes.bypassed;
    served = served || read < requests[i].slots() / 2;
  }
  // Queries from elsewhere tend to come in runs, so they are tried less and less often.
  failures_ = served ? 0 : std::min<size_t>(failures_ + 1, 5);
  rest_ = (size_t{1} << failures_) / 2 - std::min<size_t>(failures_, 1);

  std::vector<Batch> batches(requests.size());
  std::vector<Batch> others = left.empty() ? std::vector<Batch>() : plain_->scan(left);
  for (size_t i = 0, next = 0; i < batches.size(); ++i) {
    batches[i] = std::move(found[i] ? *found[i] : others[next++]);
  }
  return batches;
}

}  // namespace pgexact
