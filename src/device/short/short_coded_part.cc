#include "device/short/short_coded_part.h"

#include <bit>
#include <random>

#include "codec/int8/int8_codec.h"
#include "codec/short/fit.h"
#include "device/short/cell_codes.h"
#include "device/short/slot_codes.h"

namespace pgexact {
namespace {

constexpr size_t block_rows = ShortLayout::block_rows;
// A batch of more than this share of the slots lets too many rows through.
constexpr size_t slots_per_wanted = 256;
// The rows are checked for drift once one slot in so many has been written.
constexpr size_t slots_per_drift_check = 32;
constexpr double most_drift = 1.1;
// Of a row's int8 bytes, on the cpu device with memory to spare. A late stage is seldom read, so it
// costs little time, and rows that vary along every axis let a sixth as many through with it.
constexpr double most_spare_short_memory = 0.47;
// After so many failures in a row, only one pass in 16 tries the codes.
constexpr size_t most_failures = 5;

// Only the format's make_codes() touches the part, the device or the keys.
std::optional<ShortFormat> fit_cells(const FitInput& input, IndexPart& part, Device& device,
                                     const OrderKeys& keys) {
  std::optional<StageCoder> fitted = fit_stage_coder(input);
  if (!fitted) return {};
  const auto coder = std::make_shared<const StageCoder>(std::move(*fitted));
  return ShortFormat{StagedBlocks::block_bytes(coder->stages()), [coder, &part, &device, &keys] {
                       return std::make_shared<CellCodes>(
                           part, coder, keys, device.joins().threads(), device.memory());
                     }};
}

std::optional<ShortFormat> fit_slots(const FitInput& input, IndexPart& part) {
  std::optional<ShortCoder> fitted = fit_short_coder(input);
  if (!fitted) return {};
  const auto coder = std::make_shared<const ShortCoder>(std::move(*fitted));
  return ShortFormat{SlotCodes::block_bytes(*coder), [coder, &part, size = input.sample.size] {
                       return std::make_shared<SlotCodes>(part, size, coder);
                     }};
}

}  // namespace

ShortCodeNeeds short_code_needs(ShortCodeTerms terms, RowSize size, size_t slots) {
  if (slots < terms.least_rows || size.code < least_short_dims || size.code > most_short_dims)
    return {};
  return {static_cast<size_t>(most_short_memory * static_cast<double>(size.code)) + 8,
          short_fit_bytes(size.code)};
}

ShortCodedPart::ShortCodedPart(Device& device, std::unique_ptr<IndexPart> plain, RowSize size,
                               ShortCodeTerms terms, size_t reserve)
    : device_(device),
      plain_(std::move(plain)),
      size_(size),
      terms_(terms),
      reserve_(reserve),
      keys_(plain_->on_host() != nullptr ? plain_->on_host()->values().columns : 0) {}

// Short codes must not crowd out an index or a job, so unless memory was kept for them, they leave
// a quarter of it free.
size_t ShortCodedPart::free_bytes() const {
  const size_t limit = device_.memory().limit() / 4 * (reserve_ > 0 ? 4 : 3);
  return limit - std::min(limit, device_.memory().used());
}

// For a row's short code.
size_t ShortCodedPart::most_row_bytes() const {
  const auto share = [&](double most) {
    return static_cast<size_t>(most * static_cast<double>(size_.total()));
  };
  const size_t usual = std::min(share(most_short_memory), reserve_ > 0 ? reserve_ : SIZE_MAX);
  if (plain_->on_host() == nullptr) return usual;
  const size_t half = device_.memory().limit() / 2;
  const size_t spare = half - std::min(half, device_.memory().used());
  return std::max(usual,
                  std::min(share(most_spare_short_memory), spare / (used_.size() * block_rows)));
}

// For a new fit or its codes. The old codes make way only once they have stopped serving.
bool ShortCodedPart::make_room(size_t bytes) {
  if (free_bytes() < bytes && failures_ == most_failures) {
    working_ = {};
    complete_bytes_ = 0;
  }
  return free_bytes() >= bytes;
}

void ShortCodedPart::drop(Generation& generation) {
  if (!waiting_format_ && (&generation == &next_ || !next_.codes))
    waiting_format_ = std::move(generation.format);
  generation = {};
  if (!working_.codes) complete_bytes_ = 0;
  lacks_memory_ = true;
}

// Codes that run out of memory during a change are dropped.
template <class Change>
void ShortCodedPart::change_codes(const Change& change) {
  for (Generation* generation : {&next_, &working_}) {
    try {
      if (generation->codes) change(*generation->codes, *generation->format);
    } catch (const std::bad_alloc&) {
      drop(*generation);
    }
  }
}

void ShortCodedPart::grow(size_t slots) {
  const size_t blocks = slots / block_rows;
  const size_t added = blocks - used_.size();
  used_.reserve(blocks);
  is_written_.resize(blocks);
  plain_->grow(slots);
  used_.resize(blocks);
  change_codes([&](ShortCodes& codes, const ShortFormat& format) {
    if (free_bytes() < added * format.block_bytes) throw OutOfDeviceMemory();
    codes.grow(slots);
  });
  if (working_.codes) complete_bytes_ = working_.codes->bytes();
}

void ShortCodedPart::write(std::span<const uint32_t> slots, const EncodedRows& rows) {
  if (terms_.least_rows == SIZE_MAX) return plain_->write(slots, rows);
  for (size_t i = 0; i < slots.size(); ++i) {
    uint16_t& used = used_[slots[i] / block_rows];
    const unsigned bit = 1U << slots[i] % block_rows;
    used = coefficients_of(rows)[i].scale > 0 ? used | bit : used & ~bit;
    is_written_[slots[i] / block_rows] = true;
  }
  written_ += slots.size();
  change_codes([&](ShortCodes& codes, const ShortFormat&) { codes.note_write(slots, rows); });
  plain_->write(slots, rows);
}

void ShortCodedPart::write_values(std::span<const uint32_t> slots,
                                  std::span<const uint64_t> values) {
  change_codes([&](ShortCodes& codes, const ShortFormat&) { codes.note_values(slots, values); });
  plain_->write_values(slots, values);
}

std::function<void()> ShortCodedPart::improve(const std::function<bool()>& may_go_on) {
  lacks_memory_ = has_new_keys_ = false;
  try {
    std::function<void()> work = next_step();
    while (work && !working_.codes && next_.codes && next_.codes->is_step_a_slice() &&
           may_go_on()) {
      std::exchange(work, nullptr)();  // which may hold memory that the next step needs
      work = next_step();
    }
    return work;
  } catch (const std::bad_alloc&) {
    lacks_memory_ = true;
    return nullptr;
  }
}

std::function<void()> ShortCodedPart::next_step() {
  if (fit_) end_fit(*std::exchange(fit_, nullptr));
  if (waiting_format_) make_next();
  change_codes([](ShortCodes& codes, const ShortFormat&) { codes.end_step(); });
  if (next_.codes && next_.codes->is_complete()) {
    working_ = std::exchange(next_, {});
    if (fitted_looseness_ == 0) fitted_looseness_ = working_.codes->looseness(used_);
    failures_ = skipped_passes_ = 0;
    due_at_ = used_.size() * block_rows / slots_per_drift_check;
  }
  if (working_.codes) complete_bytes_ = working_.codes->bytes();
  std::function<void()> work;
  change_codes([&](ShortCodes& codes, const ShortFormat&) {
    if (work || !codes.has_work()) return;
    work = codes.begin_step(free_bytes(), device_.joins().threads());
    if (!work) lacks_memory_ = true;
  });
  if (work) return work;
  return !lacks_memory_ && needs_fit() ? begin_fit() : nullptr;
}

bool ShortCodedPart::needs_fit() {
  if (is_fit_due_ || written_ <= due_at_) return is_fit_due_;
  written_ = 0;
  due_at_ = used_.size() * block_rows / (working_.codes ? slots_per_drift_check : 2);
  return !working_.codes || working_.codes->looseness(used_) > most_drift * fitted_looseness_;
}

// Picks a sample of slots that have rows, of which the part has so many.
std::vector<uint32_t> ShortCodedPart::sample_slots(size_t rows) const {
  std::vector<uint32_t> in_order(short_sample_rows);
  std::vector<uint32_t> slots(in_order.size());
  std::vector<size_t> ranks(slots.size());
  // In a scattered order, since the first rows of the sample serve as its queries; and at uneven
  // steps, since a table that repeats itself would otherwise give each row a twin.
  const auto stretch_of = [&](size_t i) { return i * 2531 % slots.size(); };
  std::minstd_rand random(1);
  for (size_t i = 0; i < slots.size(); ++i)
    ranks[stretch_of(i)] = stretch_of(i) * rows / slots.size() + random() % (rows / slots.size());
  for (size_t i = 0, block = 0, before = 0; i < ranks.size(); ++i) {
    while (before + static_cast<size_t>(std::popcount(used_[block])) <= ranks[i])
      before += static_cast<size_t>(std::popcount(used_[block++]));
    unsigned bits = used_[block];
    for (size_t rank = before; rank < ranks[i]; ++rank) bits &= bits - 1;
    in_order[i] = static_cast<uint32_t>(block * block_rows) + std::countr_zero(bits);
  }
  for (size_t i = 0; i < slots.size(); ++i) slots[i] = in_order[stretch_of(i)];
  return slots;
}

std::function<void()> ShortCodedPart::begin_fit() {
  is_fit_due_ = false;
  if (size_.code < least_short_dims || size_.code > most_short_dims) return nullptr;
  size_t rows = 0;
  for (const uint16_t used : used_) rows += static_cast<size_t>(std::popcount(used));
  if (const size_t least = std::max(terms_.least_rows, 2 * short_sample_rows); rows < least) {
    due_at_ = least - rows - 1;
    return nullptr;
  }
  is_fit_due_ = true;  // until one has ended well
  if (!make_room(short_fit_bytes(size_.code))) throw OutOfDeviceMemory();
  const auto scratch =
      std::make_shared<Budget::Share>(device_.memory().take(short_fit_bytes(size_.code)));
  const auto sample = std::make_shared<EncodedBuffer>(size_, short_sample_rows);
  plain_->read(sample_slots(rows), sample->space());
  fit_ = std::make_shared<Fit>();
  const FitInput input{sample->rows(), rows, terms_.survivor_cost, most_row_bytes(),
                       device_.joins().threads()};
  return [scratch, sample, input, out = fit_, in_cells = plain_->on_host() != nullptr,
          &part = *plain_, &device = device_, &keys = keys_] {
    const Budget::Share held = std::move(*scratch);
    out->format = in_cells ? fit_cells(input, part, device, keys) : fit_slots(input, part);
    out->done = true;
  };
}

void ShortCodedPart::end_fit(Fit& fit) {
  if (!fit.done) throw OutOfDeviceMemory();  // nothing else makes a fit fail
  if (fit.format) {
    waiting_format_ = std::move(fit.format);
    fitted_looseness_ = 0;
  } else if (working_.codes) {
    fitted_looseness_ = working_.codes->looseness(used_);  // so that only more drift tries again
  }
  is_fit_due_ = false;
}

void ShortCodedPart::make_next() try {
  lacks_memory_ = !make_room(waiting_format_->block_bytes * used_.size());
  if (lacks_memory_) return;
  const std::shared_ptr<ShortCodes> codes = waiting_format_->make_codes();
  codes->grow(used_.size() * block_rows);
  std::vector<uint32_t> written;
  for (uint32_t number = 0; number < used_.size(); ++number) {
    if (is_written_[number]) written.push_back(number);
  }
  codes->add_blocks(written);
  next_ = {std::exchange(waiting_format_, {}), codes};
} catch (const std::bad_alloc&) {
  lacks_memory_ = true;
}

bool ShortCodedPart::wants_few(const ScanRequest& request) const {
  return request.least() <= used_.size() * block_rows / slots_per_wanted &&
         working_.codes->suits({&request, 1});
}

bool ShortCodedPart::is_brief(const ScanRequest& request) {
  if (working_.codes == nullptr || !wants_few(request) || !working_.codes->is_brief(request))
    return false;
  const std::lock_guard lock(among_passes_);
  return failures_ == 0;
}

bool ShortCodedPart::tries_short_codes(std::span<const ScanRequest> requests) {
  if (requests.empty() || !working_.codes->suits(requests)) return false;
  const std::lock_guard lock(among_passes_);
  if (skipped_passes_ == 0) return true;
  --skipped_passes_;
  return false;
}

ShortBatches ShortCodedPart::scan_short_codes(std::span<const ScanRequest> requests) {
  ShortBatches found(requests.size());
  try {
    // The copy keeps the codes while the pass yields, and others replace them.
    found = std::shared_ptr(working_.codes)->scan(requests);
  } catch (const OutOfDeviceMemory&) {  // NOLINT(bugprone-empty-catch): an int8 pass needs less
  }
  bool served = false;
  for (size_t i = 0; i < requests.size(); ++i) {
    // A sieve may have left them little to do.
    const size_t read =
        !found[i] ? SIZE_MAX : found[i]->short_codes.survived + found[i]->short_codes.bypassed;
    served = served || read < requests[i].slots() / 2;
  }
  const std::lock_guard lock(among_passes_);
  // Queries from elsewhere tend to come in runs, so they are tried less and less often.
  failures_ = served ? 0 : std::min(failures_ + 1, most_failures);
  skipped_passes_ = (size_t{1} << failures_) / 2 - std::min<size_t>(failures_, 1);
  return found;
}

std::vector<Batch> ShortCodedPart::scan(std::span<const ScanRequest> requests) {
  if (const std::lock_guard lock(among_passes_); keys_.learn(requests)) has_new_keys_ = true;
  if (working_.codes == nullptr) return plain_->scan(requests);
  std::vector<ScanRequest> few;
  std::vector<size_t> owners;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!wants_few(requests[i])) continue;
    few.push_back(requests[i]);
    owners.push_back(i);
  }
  if (!tries_short_codes(few)) return plain_->scan(requests);
  ShortBatches found(requests.size());
  ShortBatches of_few = scan_short_codes(few);
  for (size_t i = 0; i < few.size(); ++i) found[owners[i]] = std::move(of_few[i]);

  std::vector<ScanRequest> left;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!found[i]) left.push_back(requests[i]);
  }
  if (!left.empty()) requests[0].turn->yield_if_over();
  std::vector<Batch> others = left.empty() ? std::vector<Batch>() : plain_->scan(left);
  std::vector<Batch> batches(requests.size());
  for (size_t i = 0, next = 0; i < batches.size(); ++i) {
    batches[i] = std::move(found[i] ? *found[i] : others[next++]);
  }
  return batches;
}

}  // namespace pgexact
