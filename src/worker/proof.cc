#include "worker/proof.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "jobs/job.h"

namespace pgexact {
namespace {

// Each of the first rows must find itself.
bool joins_rightly(JoinDevice& device, const Rows& rows) {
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
bool scans_rightly(ScanDevice& device, const Rows& rows) {
  const auto dims = static_cast<uint32_t>(rows.shape.dims);
  const auto codec = make_codec({CodecKind::int8, Metric::l2, Precision::float64, dims});
  const Centre centre = codec->first_centre(rows[0]);
  const EncodedBuffer encoded(codec->row_size(), rows.count);
  codec->encode_rows(centre, rows, encoded.space());
  std::vector<uint32_t> slots(rows.count);
  std::iota(slots.begin(), slots.end(), 0);
  const std::unique_ptr<IndexPart> part = device.make_part(*codec, 0);
  part->grow(rows.count);
  part->write(slots, encoded.rows());

  std::vector<std::byte> query;
  codec->append_query(centre, rows[slots.back()], query);
  const Range all{0, rows.count};
  const Batch batch = part->scan(std::array{ScanRequest{{&all, 1}, query, 0, 1}}).at(0);
  return !batch.candidates.empty() && slot_of(std::ranges::min(batch.candidates)) == slots.back();
}

}  // namespace

void prove(Device& device) {
  constexpr Shape shape{Element::float32, 64};
  std::vector<float> values(slot_group * shape.dims);
  std::minstd_rand random(1);
  for (float& value : values) value = static_cast<float>(random() % 1000);
  const Rows rows{std::as_bytes(std::span(values)).data(), slot_group, shape};
  if (!joins_rightly(device.joins(), rows) || !scans_rightly(device.scans(), rows)) {
    throw DeviceError("it computed a wrong result");
  }
}

}  // namespace pgexact
