#include "device/cpu/short_codes.h"

#include "codec/int8/int8_codec.h"
#include "codec/short/fit.h"

namespace pgexact {
namespace {

constexpr size_t block_rows = ShortLayout::block_rows;
constexpr size_t least_rows = 2 * short_sample_rows;
// A batch of more than this share of the slots lets too many rows through.
constexpr size_t slots_per_wanted = 256;
constexpr double most_drift = 1.1;

}  // namespace

void ShortCodes::grow() {
  if (!store_) return;
  const bool was_complete = encoded_ == store_->blocks.size() * block_rows;
  const Store old = std::move(*store_);
  allocate();
  if (!store_) return;
  const size_t block_bytes = coder_->layout().block_bytes();
  std::copy_n(old.codes.data(), encoded_ / block_rows * block_bytes, store_->codes.data());
  std::ranges::copy(old.blocks, store_->blocks.begin());
  if (was_complete) encode_more(max_slots);
}

void ShortCodes::drop() {
  store_.reset();
  ready_bytes_ = 0;
}

// Short codes must not crowd out an index or a job, so they leave a quarter of the memory free.
Budget::Share ShortCodes::take_spare(size_t bytes) const {
  return memory_.used() + bytes > memory_.limit() / 4 * 3 ? Budget::Share()
                                                          : memory_.try_take(bytes);
}

void ShortCodes::allocate() {
  drop();
  const size_t blocks = rows_.rows().count / block_rows;
  const size_t bytes = blocks * coder_->layout().block_bytes();
  Budget::Share share = take_spare(bytes + blocks * sizeof(ShortBlock));
  if (share) store_ = {std::move(share), Array<std::byte>(bytes), std::vector<ShortBlock>(blocks)};
}

void ShortCodes::encode(Range slots) {
  const std::vector<Stretch> groups = cut_ranges({&slots, 1}, slot_group);
  pool_.run(groups.size(), [&](size_t i) {
    const size_t block = groups[i].slots.first / block_rows;
    coder_->encode(rows_.rows().slice(groups[i].slots),
                   &store_->codes[block * coder_->layout().block_bytes()], &store_->blocks[block]);
  });
}

void ShortCodes::encode_more(size_t slots) {
  const Range next = Range{encoded_, slots}.within({0, rows_.rows().count});
  encode(next);
  encoded_ = next.end();
  if (is_ready()) ready_bytes_ = store_->share.bytes();
}

// Encodes each run of blocks that has a written slot, unless improve() has yet to reach it.
void ShortCodes::write(std::span<const uint32_t> slots) {
  written_ += slots.size();
  Range run;
  for (size_t i = 0; store_ && i <= slots.size(); ++i) {
    const size_t first = i < slots.size() ? slots[i] / block_rows * block_rows : SIZE_MAX;
    if (first < run.first || first > run.end()) {
      encode(std::exchange(run, {first, 0}).within({0, encoded_}));
    }
    run.count = std::max(run.count, first + block_rows - run.first);
  }
}

std::function<void()> ShortCodes::improve() {
  if (fit_ != nullptr) {
    drop();
    coder_ = std::move(*std::exchange(fit_, nullptr));
    encoded_ = 0;
    if (coder_) allocate();
  }
  if (!store_ || is_ready()) return needs_fit() ? begin_fit() : nullptr;
  // A few milliseconds' worth, since searches wait meanwhile.
  encode_more(round_up((pool_.size() << 19) / rows_.rows().size.code, slot_group));
  if (is_ready()) fitted_looseness_ = looseness();
  return [] {};
}

// The mean error of the blocks that have rows. Rows unlike the sample have larger errors.
double ShortCodes::looseness() const {
  double sum = 0;
  size_t count = 0;
  for (const ShortBlock& block : store_->blocks) {
    for (const float unit : block.error_units) sum += unit;
    count += block.error_units[0] > 0 ? 1 : 0;
  }
  return sum / static_cast<double>(std::max<size_t>(count, 1));
}

bool ShortCodes::needs_fit() {
  if (written_ <= due_at_) return false;
  written_ = 0;
  due_at_ = rows_.rows().count / (store_ ? 32 : 2);
  return !store_ || looseness() > most_drift * fitted_looseness_;
}

std::function<void()> ShortCodes::begin_fit() {
  const EncodedRows rows = rows_.rows();
  if (rows.size.code < least_short_dims || rows.size.code > most_short_dims) return nullptr;
  std::vector<uint32_t> used;
  for (uint32_t slot = 0; slot < rows.count; ++slot) {
    if (coefficients_of(rows)[slot].scale > 0) used.push_back(slot);
  }
  if (used.size() < least_rows) {
    due_at_ = least_rows - used.size() - 1;
    return nullptr;
  }
  const auto scratch = std::make_shared<Budget::Share>(take_spare(short_fit_bytes(rows.size.code)));
  if (!*scratch) return nullptr;
  const auto sample = std::make_shared<EncodedBuffer>(rows.size, short_sample_rows);
  for (size_t i = 0; i < short_sample_rows; ++i) {
    // In a scattered order, since the first rows of the sample serve as its queries.
    const size_t place = i * 2531 % short_sample_rows * used.size() / short_sample_rows;
    sample->space().from(i).store(rows.slice({used[place], 1}));
  }
  fit_ = std::make_shared<std::optional<ShortCoder>>();
  return [scratch, sample, count = used.size(), result = fit_, &pool = pool_] {
    *result = fit_short_coder(sample->rows(), count, pool);
  };
}

std::optional<std::vector<Batch>> ShortCodes::scan(std::span<const ScanRequest> requests) const {
  const auto wants_many = [&](const ScanRequest& one) {
    return one.least() > encoded_ / slots_per_wanted;
  };
  if (!is_ready() || std::ranges::any_of(requests, wants_many)) return {};
  return scan_short({*coder_, rows_.rows(), store_->codes.data(), store_->blocks.data()}, requests,
                    pool_);
}

}  // namespace pgexact
