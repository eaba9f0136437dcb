#include "codec/sparse/query_group.h"

#include <bit>

namespace pgexact {
namespace {

constexpr uint32_t least_column_entries = 12;

}  // namespace

QueryGroup::QueryGroup(const Rows& queries) {
  const auto for_each_nonzero = [&](const auto& use) {
    for (uint32_t query = 0; query < queries.count; ++query) {
      const SparseVector own = sparse_at(queries[query].data);
      for (size_t i = 0; i < own.count; ++i) use(own.places[i], Entry{query, own.values[i]});
    }
  };
  size_t nonzeros = 0;
  for (size_t i = 0; i < queries.count; ++i) nonzeros += sparse_at(queries[i].data).count;
  buckets_.resize(std::bit_ceil(nonzeros + nonzeros / 2 + 2));
  shift_ = 64 - std::countr_zero(buckets_.size());
  for_each_nonzero([&](uint32_t place, Entry /*entry*/) {
    Dimension& dimension = buckets_[bucket_of(place)];
    dimension = {place, dimension.count + 1, 0};
  });
  uint32_t columns = 0;
  uint32_t entries = 0;
  for (Dimension& dimension : buckets_) {
    // A run is filled from its end.
    dimension.first =
        dimension.count >= least_column_entries ? columns++ : entries += dimension.count;
  }
  columns_.resize(columns);
  entries_.resize(entries);
  for_each_nonzero([&](uint32_t place, Entry entry) {
    Dimension& dimension = buckets_[bucket_of(place)];
    if (dimension.count >= least_column_entries) {
      columns_[dimension.first][entry.query] = entry.value;
    } else {
      entries_[--dimension.first] = entry;
    }
  });
}

size_t QueryGroup::bucket_of(uint32_t place) const {
  size_t bucket = place * 0x9e3779b97f4a7c15U >> shift_;
  while (buckets_[bucket].count != 0 && buckets_[bucket].place != place)
    bucket = (bucket + 1) & (buckets_.size() - 1);
  return bucket;
}

void QueryGroup::multiply(Metric metric, const SparseVector& row, Sums& out,
                          std::vector<simd::ColumnTerm>& scratch) const {
  out.fill(0);
  scratch.clear();
  for (size_t i = 0; i < row.count; ++i) {
    const Dimension dimension = buckets_[bucket_of(row.places[i])];
    const float value = row.values[i];
    if (dimension.count >= least_column_entries) {
      scratch.push_back({columns_[dimension.first].data(), value});
      continue;
    }
    for (const Entry entry : std::span(entries_).subspan(dimension.first, dimension.count)) {
      out[entry.query] +=
          metric != Metric::l1
              ? entry.value * value
              : std::abs(std::clamp(entry.value, std::min(value, 0.0F), std::max(value, 0.0F)));
    }
  }
  simd::add_columns(metric, scratch, out.data());
}

}  // namespace pgexact
