#include "worker/proof.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "jobs/job.h"

namespace pgexact {
namespace {

// Each of the first rows must find itself.
bool joins_rightly(Device& device, const Rows& rows) {
  constexpr size_t queries = 16;
  const std::vector<double> cutoffs(queries, INFINITY);
  Job job(device, {Output::neighbours, Metric::l2, rows.shape, queries, rows.count}, [] {});
  job.fill({Side::queries, 0, {rows.slice({0, queries})}});
  job.fill({Side::candidates, 0, {rows}});
  const std::span<const Match> found = job.run({{0, queries}, {0, rows.count}, 1, cutoffs}).matches;
  return found.size() == queries && std::ranges::all_of(found, [](const Match& match) {
           return match.row == match.query && match.distance == 0;
         });
}

// The last row must come first in a search for itself.
bool scans_rightly(Device& device, const Rows& rows) {
  const size_t dims = rows.shape.dims;
  const Centre centre{Metric::l2, std::vector<double>(dims)};
  std::vector<uint32_t> slots(rows.count);
  std::iota(slots.begin(), slots.end(), 0);
  std::vector<RowCoefficients> coefficients(rows.count);
  std::vector<int8_t> codes(rows.count * dims);
  for (const uint32_t i : slots) coefficients[i] = encode_row(centre, rows[i], &codes[i * dims]);
  const std::unique_ptr<IndexPart> part = device.make_part(dims);
  part->grow(rows.count);
  part->write({slots, coefficients, codes});

  std::vector<int16_t> query(dims);
  const std::array segments{
      SegmentQuery{0, static_cast<uint32_t>(rows.count),
                   encode_query(centre, rows[slots.back()], Precision::float64, query.data())}};
  const Batch batch = part->scan(std::array{ScanRequest{segments, query, 0, 1}}).at(0);
  return !batch.candidates.empty() && slot_of(std::ranges::min(batch.candidates)) == slots.back();
}

}  // namespace

void prove(Device& device) {
  constexpr Shape shape{Element::float32, 64};
  std::vector<float> values(slot_group * shape.dims);
  std::minstd_rand random(1);
  for (float& value : values) value = static_cast<float>(random() % 1000);
  const Rows rows{std::as_bytes(std::span(values)).data(), slot_group, shape};
  if (!joins_rightly(device, rows) || !scans_rightly(device, rows)) {
    throw DeviceError("it computed a wrong result");
  }
}

}  // namespace pgexact
