// Sorts numbered items into groups by a label each, in linear time. Items keep their order within a
// group, on which reproducible sums depend.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "util/range.h"

namespace pgexact {

struct Grouping {
  // Items are numbered from `first_item`. Those whose label is not one of `groups` are left out.
  Grouping(std::span<const uint32_t> labels, Range groups, size_t first_item = 0)
      : ends(groups.count) {
    const auto for_each_member = [&](const auto& visit) {
      for (size_t i = 0; i < labels.size(); ++i) {
        const size_t group = labels[i] - groups.first;
        if (group < groups.count) visit(first_item + i, ends[group]);
      }
    };
    for_each_member([](size_t /*item*/, uint32_t& size) { ++size; });
    members.resize(std::reduce(ends.begin(), ends.end()));
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
    for_each_member(
        [&](size_t item, uint32_t& end) { members[end++] = static_cast<uint32_t>(item); });
  }

  std::span<const uint32_t> members_of(size_t group) const {
    return std::span(members).first(ends[group]).subspan(group == 0 ? 0 : ends[group - 1]);
  }

  std::vector<uint32_t> members;
  std::vector<uint32_t> ends;  // of each group's members
};

}  // namespace pgexact
