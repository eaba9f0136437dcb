// Measures what work costs on this host, for backends to place it by.
#pragma once

#include "cost/cost_model.h"
#include "worker/resident_indexes.h"

namespace pgexact {

// Takes about half a second, during part of which the card's scans wait.
Costs measure_costs(Card& card);

}  // namespace pgexact
