// Selects a request's smallest candidates on the host, whichever codec and device computed them.
#pragma once

#include <functional>

#include "search/request.h"

namespace pgexact {

// Makes a Batch out of candidates offered in any order. For one thread.
class Selector {
 public:
  Selector(Candidate from, size_t wanted, SlotMask mask = {})
      : from_(from), wanted_(wanted), mask_(mask) {}

  void offer(Candidate candidate) {
    if (candidate >= batch_.limit || candidate < from_ || mask_.leaves_out(slot_of(candidate))) {
      return;
    }
    batch_.candidates.push_back(candidate);
    if (batch_.candidates.size() == 2 * wanted_) shrink();
  }

  // Adds what the same request found in other slots.
  void merge(const Batch& other);

  // No candidate from this one on can enter the batch any more.
  Candidate limit() const { return batch_.limit; }
  Batch take() { return std::move(batch_); }

 private:
  void shrink();

  Candidate from_;
  size_t wanted_;
  SlotMask mask_;
  Batch batch_;
};

// Offers consecutive slots by their bounds, except those whose bound is +∞.
void offer_bounds(std::span<const float> bounds, size_t first_slot, Selector& selector);

std::vector<Selector> selectors_for(std::span<const ScanRequest> requests);
std::vector<Batch> take_batches(std::span<Selector> selectors);

// Fetches the high half of each slot's candidate, for these groups in turn. The groups are numbered
// as the minima are.
using FetchGroups = std::function<void(std::span<const uint32_t> groups, std::span<uint32_t> out)>;

// For a device that keeps every slot's bound in its own memory. `minima` has each group's smallest
// candidate, by request and then by group. If m groups have a minimum under some limit, then at
// least m candidates are under it, and all that are lie in those groups; so only they are fetched.
std::vector<Batch> select_by_minima(std::span<const ScanRequest> requests,
                                    std::span<const Candidate> minima, const FetchGroups& fetch);

}  // namespace pgexact
