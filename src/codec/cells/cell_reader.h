// One thread's part in a pass over ordered rows: it screens blocks of short codes for some
// searches, and reads the int8 codes of the rows that survive.
//
// A survivor that is likely to enter its batch is read at once, which tightens the limit. One that
// only might is deferred, and most of those are dropped at the end, when the limit is tightest.
#pragma once

#include <deque>

#include "codec/cells/cell_search.h"
#include "codec/cells/stage_kernel.h"

namespace pgexact {

class CellReader {
 public:
  // The arguments are the pass's, and must outlive this. A search is known by its number.
  CellReader(const OrderedRows& index, std::span<const Range> ranges,
             std::deque<CellSearch>& searches)
      : index_(index), ranges_(ranges), searches_(searches), progress_(searches.size()) {}

  // Gives a search its first limit, from the best guesses in the cells that are nearest to its
  // query. No other thread may be at that search.
  void seed(size_t search);
  void run(const PassTask& task);
  // After its last task: reads some of the deferred rows. Returns false once the searches have all
  // that it found.
  bool finish_some();

 private:
  // What it has for a search, and has not handed over.
  struct Progress {
    std::vector<Candidate> found;
    ShortCodeCounts counts;
    uint64_t passed = 0;  // rows that the short codes let through, deferred ones included
    uint64_t kept = 0;    // by the sieve
    // These two are never handed over. The second counts the survivors that the mask left out.
    uint64_t screened = 0;
    uint64_t masked = 0;

    // Looking every row up in the mask takes nearly as long as screening it. That pays only if the
    // rows that the mask leaves out are so near that many of them survive.
    bool masks_first() const { return masked > screened / 16; }
  };

  // A row whose int8 code is to be read.
  struct Listed {
    uint32_t slot;
    uint16_t search;
    uint16_t range;
  };

  struct Deferred : Listed {
    float ceiling;  // see StageCutoff
  };

  std::vector<RequestPlan::Step> nearest_cells(const CellSearch& search, size_t count) const;
  size_t guess_rows(const RequestPlan::Step& piece, size_t search, Selector& best);
  void add_blocks(Range blocks, uint32_t searches);
  void screen(const PassTask& task, std::span<simd::ScreenedBlock> blocks);
  const uint16_t* choose_lanes(const Piece& piece, std::span<const simd::ScreenedBlock> blocks,
                               size_t search, RowCheck check, uint16_t* out);
  uint64_t choose(std::span<const uint32_t> slots, const Piece& piece, size_t search,
                  RowCheck check);
  bool belongs_to(const Piece& piece, uint32_t slot) const;
  bool admits(const Piece& piece, uint32_t slot, size_t search);
  size_t list_lanes(const Piece& piece, size_t block, uint32_t lanes, size_t search);
  void list_uncoded(const PassTask& task, uint32_t searches);
  void drop_ruled_out();
  void read_deferred(size_t count);
  void read_listed();

  const OrderedRows& index_;
  std::span<const Range> ranges_;
  std::deque<CellSearch>& searches_;
  std::vector<Progress> progress_;           // by search
  std::vector<simd::ScreenedBlock> blocks_;  // with a bit for each search
  std::vector<simd::Survivors> survivors_;
  std::vector<Listed> listed_;
  std::vector<Deferred> deferred_;
  bool is_finishing_ = false;
};

}  // namespace pgexact
