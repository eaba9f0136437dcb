// The search policy on recorded searches, and on the cases that its rules are for.
#include "cost/search_policy.h"

#include <random>
#include <sstream>

#include "recorded_searches.h"
#include "support.h"

namespace pgexact::cost {
namespace {

constexpr double recorded_limit = 10;

// A row of the recording. The times are in seconds, and 0 for a way that the search lacks.
struct Recording {
  std::string filter;
  SearchModel model;
  double planned_share;
  double share;
  double first_found;  // candidates
  double last_found;
  double by_index;
  double by_masked_index;
  double from_listed_rows;
  double from_table;

  bool has_bitmap() const { return by_masked_index > 0; }
  double best() const {
    const double plain = std::min(by_index, from_table);
    return has_bitmap() ? std::min({plain, by_masked_index, from_listed_rows}) : plain;
  }
  // The rows that pass are spread evenly between the first and the last.
  size_t found_among(size_t candidates) const {
    const double done =
        (static_cast<double>(candidates) - first_found) / (last_found - first_found);
    const double all = std::min(recorded_limit, share * model.rows);
    return done >= 0 && all >= 1 ? static_cast<size_t>(1 + done * (all - 1)) : 0;
  }
};

std::vector<Recording> recordings() {
  std::vector<Recording> all;
  std::istringstream lines(recorded_searches);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty()) continue;
    std::istringstream cells(line.substr(1));
    Recording& one = all.emplace_back();
    std::getline(cells, one.filter, '|');
    const auto next = [&](double unit = 1) {
      std::string cell;
      std::getline(cells, cell, '|');
      return unit * std::stod(cell);
    };
    one.model.rows = one.model.table_rows = next();
    one.model.dims = static_cast<size_t>(next());
    one.model.table_pages = next();
    one.model.filter_time = tuple_time / 4;
    for (double* figure : {&one.planned_share, &one.share, &one.first_found, &one.last_found})
      *figure = next();
    for (double* time : {&one.model.pass_time, &one.by_index, &one.by_masked_index,
                         &one.from_listed_rows, &one.from_table}) {
      *time = next(1e-3);
    }
  }
  return all;
}

// Carries out the policy's decisions as the scan node would, and returns the search's time.
double replay(const Recording& search, std::mt19937& random) {
  const SearchPolicy policy{.model = search.model, .wanted = recorded_limit};
  Filters filters{.each = {{search.planned_share, search.has_bitmap()}},
                  .can_sample = true,
                  .can_list = search.has_bitmap()};
  Progress progress;
  SearchCounts& counts = progress.counts;
  while (true) {
    const auto [step, amount] = policy.decide(filters, progress);
    const double done = static_cast<double>(counts.candidates) / search.last_found;
    const double spent =
        static_cast<double>(filters.samples) * sample_time +
        (done > 0 ? std::lerp(search.model.pass_time, search.by_index, std::min(done, 1.0)) : 0);
    if (done >= 1) return spent;
    if (step == Step::sample) {
      const auto count = static_cast<size_t>(amount);
      filters.samples += count;
      filters.each[0].tried += count;
      filters.each[0].passed += std::binomial_distribution(count, search.share)(random);
    } else if (step == Step::list) {
      filters.can_list = false;
      filters.each[0].is_listed = true;
      filters.listed = search.share * search.model.rows;
      progress.sifted_at = counts.candidates;
    } else if (step == Step::by_index && !filters.listed) {
      counts.passes = 1;
      counts.candidates += review_interval;
      const size_t found = counts.verified = search.found_among(counts.candidates);
      if (std::exchange(counts.found, found) != found) counts.last_found_at = counts.candidates;
    } else if (step == Step::by_index) {
      return spent + search.by_masked_index;
    } else {
      return spent + (step == Step::from_table ? search.from_table : search.from_listed_rows);
    }
  }
}

TEST_CASE("the chosen way takes little longer than the best on recorded searches", "[policy]") {
  constexpr int runs = 20;
  std::mt19937 random(1);
  const std::vector<Recording> all = recordings();
  REQUIRE(all.size() >= 18);
  double logarithms = 0;
  for (const Recording& search : all) {
    double regret = 0;
    for (int run = 0; run < runs; ++run) regret += replay(search, random) / search.best() / runs;
    INFO(search.filter << "keeps " << search.share << ", and a pass takes "
                       << search.model.pass_time);
    // A search cannot know that the rows which pass are all far, until it has tried the near ones.
    CHECK(regret < (search.filter.ends_with("far ") ? 4 : 2));
    logarithms += std::log(regret);
  }
  CHECK(std::exp(logarithms / static_cast<double>(all.size())) < 1.3);
}

SearchPolicy top_ten_of_a_million() {
  return {
      .model = {.dims = 768, .rows = 1e6, .table_rows = 1e6, .table_pages = 1e4, .pass_time = 2e-3},
      .wanted = 10};
}

TEST_CASE("a search with no filter outside the pass starts at once", "[policy]") {
  const Filters sifted{.each = {{.planned_share = 1e-6, .is_sifted = true}}, .can_sample = true};
  for (const Filters& filters : {Filters{}, sifted})
    CHECK(top_ten_of_a_million().decide(filters, {}).step == Step::by_index);
}

TEST_CASE("a search that cannot use the index takes the quickest other way", "[policy]") {
  SearchPolicy policy = top_ten_of_a_million();
  const Progress without{.can_use_index = false};
  CHECK(policy.decide({}, without).step == Step::from_table);
  CHECK(policy.decide({.listed = 100}, without).step == Step::from_listed_rows);
  policy.forced = ForcedWay::index;
  CHECK(policy.decide({}, without).step == Step::from_table);
}

TEST_CASE("a search gives up when its bounds rule nothing out", "[policy]") {
  const SearchPolicy policy = top_ten_of_a_million();
  Progress progress{
      .counts = {
          .passes = 1, .candidates = 256, .verified = 256, .found = 256, .last_found_at = 256}};
  REQUIRE(policy.should_sample_bounds(progress));
  CHECK(policy.decide({}, progress).step == Step::by_index);
  progress.undecided_share = 1;
  CHECK(policy.decide({}, progress).step == Step::from_table);
}

TEST_CASE("keys get more time only while the search would take longer", "[policy]") {
  const SearchPolicy policy = top_ten_of_a_million();
  Filters filters{.each = {{.planned_share = 1e-4}}, .can_tighten = true};
  std::vector<double> allowances;
  for (Decision next; (next = policy.decide(filters, {})).step == Step::tighten;) {
    allowances.push_back(filters.allowance = next.amount);
    REQUIRE(allowances.size() <= 2);
  }
  CHECK(allowances.at(0) < policy.model.pass_time);
  CHECK(allowances.at(1) == policy.decide(filters, {}).amount);
}

}  // namespace
}  // namespace pgexact::cost
