// Moves rows to the cells whose centres are nearest, by a few rounds of k-means.
//
// A bisection leaves many rows on the wrong side of an early cut. An exact pass hardly notices, but
// one with a recall target visits half as many rows once they have moved. Each row is compared only
// with the cells around its own, so the time is nearly linear in the rows.
#pragma once

#include "codec/cells/stage_layout.h"
#include "util/thread_pool.h"

namespace pgexact {

// The low half of each entry is the number of a row of `sketches`, and the high half is scratch.
// `cells` are consecutive ranges of the entries. It reorders the entries, and returns the new
// cells, none of which is empty.
std::vector<Range> refine_cells(const int8_t* sketches, size_t dims, std::span<uint64_t> entries,
                                std::vector<Range> cells, ThreadPool& pool);

}  // namespace pgexact
