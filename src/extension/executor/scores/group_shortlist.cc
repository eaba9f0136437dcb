// The shortlist of each group's best rows.
//
// A row is ruled out once enough others of its group are sure to come before it. When the groups
// outgrow hash_mem, their rows are handed over and the survey goes on with none, which only rules
// out fewer.

#include "extension/executor/scores/survey.h"

namespace pgexact::node {
namespace {

class GroupShortlist final : public Shortlist {
 public:
  GroupShortlist(Survey& survey, Groups& groups)
      : survey_(survey), groups_(groups.table), order_(groups.order) {
    const std::optional<NullableDatum> rows = groups.rows.compute(false);
    if (rows && !rows->isnull)
      kept_ = static_cast<size_t>(std::max(1.0, interval_of(*rows, groups.rows.type()).most));
  }

  std::optional<uint64_t> first_place() const override {
    return has_ended_ && is_spent() ? std::nullopt : std::optional<uint64_t>(0);
  }

  std::optional<ItemPointerData> next() override {
    if (!is_spent()) return rows_[taken_++].tid;
    refill();
    return {};
  }

 private:
  struct Contender {
    uint64_t first_place;
    uint32_t group;
    ItemPointerData tid;
  };

  bool is_spent() const { return taken_ == rows_.size(); }

  // A heap of the last places that a group's best rows may have.
  using LastPlaces = std::vector<uint64_t>;
  bool rules_out(const LastPlaces& best, uint64_t first_place) const {
    return best.size() == kept_ && first_place > best.front();
  }

  void refill() {
    groups_.clear();
    rows_.clear();
    taken_ = 0;
    std::vector<LastPlaces> best;
    const size_t most_bytes = get_hash_memory_limit();
    for (size_t bytes = 0; bytes < most_bytes && !(has_ended_ = !survey_.next());) {
      const size_t group = groups_.number_of_row();
      if (group == best.size()) {
        best.emplace_back();
        bytes += sizeof(LastPlaces) + groups_.last_group_bytes();
      }
      LastPlaces& places = best[group];
      const uint64_t first_place = order_.first_place(survey_.score());
      if (rules_out(places, first_place)) continue;
      rows_.push_back({first_place, static_cast<uint32_t>(group), survey_.tid()});
      bytes += sizeof(Contender) + sizeof(uint64_t);
      places.push_back(order_.last_place(survey_.score()));
      std::ranges::push_heap(places);
      if (places.size() <= kept_) continue;
      std::ranges::pop_heap(places);
      places.pop_back();
    }
    std::erase_if(
        rows_, [&](const Contender& row) { return rules_out(best[row.group], row.first_place); });
  }

  Survey& survey_;
  GroupTable& groups_;
  SortOrder order_;
  size_t kept_ = SIZE_MAX;  // rows of each group
  bool has_ended_ = false;
  std::vector<Contender> rows_;
  size_t taken_ = 0;
};

}  // namespace

std::unique_ptr<Shortlist> shortlist_by_group(Survey& survey, Groups& groups) {
  return std::make_unique<GroupShortlist>(survey, groups);
}

}  // namespace pgexact::node
