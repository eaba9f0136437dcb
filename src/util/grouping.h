// Sorts numbered items into groups by a label each, in linear time. Items keep their order within a
// group, on which reproducible sums depend.
#pragma once

#include <algorithm>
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
    // The items that are left out make one more group, since a branch on them would be guessed
    // wrong.
    ends.emplace_back();
    const auto end_of = [&](uint32_t label) -> uint32_t& {
      return ends[std::min<size_t>(label - groups.first, groups.count)];
    };
    for (const uint32_t label : labels) ++end_of(label);
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
    const size_t kept = ends.back();
    members.resize(labels.size());
    for (size_t i = 0; i < labels.size(); ++i)
      members[end_of(labels[i])++] = static_cast<uint32_t>(first_item + i);
    members.resize(kept);
    ends.pop_back();
  }

  std::span<const uint32_t> members_of(size_t group) const {
    return std::span(members).first(ends[group]).subspan(group == 0 ? 0 : ends[group - 1]);
  }

  std::vector<uint32_t> members;
  std::vector<uint32_t> ends;  // of each group's members
};

}  // namespace pgexact
