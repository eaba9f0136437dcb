#include "format/changes.h"

#include <random>

#include "support.h"

namespace pgexact::format {
namespace {

// An index's metapage, and when each of its blocks last changed.
struct History {
  History() { body.meta.segments[body.meta.segment_count++] = {0, 100, 0}; }

  void change(uint32_t block) {
    changed_at.resize(std::max<size_t>(changed_at.size(), block + 1));
    body.meta.blocks = static_cast<uint32_t>(changed_at.size());
    std::array<uint64_t, 8> bytes{};
    const Page page(bytes.data(), block);
    page.initialise(Kind::codes);
    count_change(body, page);
    changed_at[block] = page.tag().change;
  }

  void change_as_the_first_release_did(uint32_t block) {
    body.ring[++body.meta.change % ring_size] = block;
    changed_at[block] = body.meta.change;
  }

  MetaBody body{};
  std::vector<uint64_t> changed_at;
};

TEST_CASE("every block that changed is listed however long ago and by whichever release") {
  std::mt19937 random(1);
  History history;
  history.change(1);
  for (int round = 0; round < 200; ++round) {
    const size_t blocks = history.changed_at.size();
    const size_t start = random() % blocks;
    for (size_t i = random() % 700; i-- > 0;) {
      const auto old = static_cast<uint32_t>(1 + (start + i / 10) % (blocks - 1));
      if (round % 7 == 3) {
        history.change_as_the_first_release_did(old);
      } else {
        history.change(round % 2 == 0 ? old : history.body.meta.blocks);
      }
    }
    const uint64_t now = history.body.meta.change;
    const uint64_t since = now - random() % std::min<uint64_t>(now, 3000);
    std::vector<uint64_t> missed = history.changed_at;
    for (const Range run : blocks_changed(history.body, since)) {
      const Range known = run.within({0, missed.size()});
      std::fill_n(missed.begin() + static_cast<ptrdiff_t>(known.first), known.count, 0);
    }
    REQUIRE(std::ranges::max(missed) <= since);
  }
}

TEST_CASE("a load that overflows the ring lists little more than its own blocks") {
  History history;
  for (uint32_t block = 1; block < 100'000; ++block) history.change(block);
  const uint64_t since = history.body.meta.change;
  for (uint32_t block = 100'000; block < 105'000; ++block) history.change(block);
  const std::vector<Range> runs = blocks_changed(history.body, since);
  REQUIRE(runs.size() == 1);
  CHECK(runs[0].count <= 5000 + 2 * 512);
}

TEST_CASE("a ring that names no code page is damaged") {
  History history;
  for (uint32_t block = 1; block < 4; ++block) history.change(block);
  history.body.ring[3] = 9;
  CHECK_THROWS_AS(blocks_changed(history.body, 1), DamagedPage);
}

TEST_CASE("a code page's slots go with its first block") {
  for (const uint32_t dims : {100U, 9000U}) {
    for (const uint32_t filter_columns : {0U, 5U}) {
      Meta meta{};
      meta.filter_columns = filter_columns;
      meta.segments[meta.segment_count++] = {1, dims, 0};
      meta.blocks = 2000;
      for (uint32_t block = 0; block < meta.blocks + 5; ++block) {
        CodePageId page{};
        const Range slots = slots_in(meta, 0, {block, 1});
        const size_t rows = find_code_page(meta, block, page) ? meta.layout(dims).rows : 0;
        REQUIRE(slots.count == rows);
        if (rows > 0) REQUIRE(slots.first == page.index * rows);
      }
    }
  }
}

}  // namespace
}  // namespace pgexact::format
