#include "worker/job_requests.h"

namespace pgexact {

using ipc::Reply;
using ipc::require;

Reply JobRequests::on(const ipc::OpenJob& open) {
  Card& card = worker_.residency().emptiest_card();
  const size_t rough_bytes =
      2 * (open.spec.queries + open.spec.tile_rows) * open.spec.shape.row_bytes();
  while (true) {
    try {
      job_.emplace(*card.device, open.spec, pause_);
      return {};
    } catch (const OutOfDeviceMemory&) {
      const bool could_fit = rough_bytes < card.device->memory().limit();
      if (!could_fit || !worker_.residency().evict_oldest(card)) throw;
    }
  }
}

Reply JobRequests::on(const ipc::AddQueries& add) {
  require(job_ && add.rows <= job_->spec().queries - job_->queries_added(), "too many queries");
  require(job_->queries_added() == 0 || tagged_ == (add.tagged != 0), "tags on some rows only");
  tagged_ = add.tagged != 0;
  ipc::Cursor input = transfer_.input();
  job_->add_queries(take_rows(input, add.rows, tagged_));
  return {};
}

Reply JobRequests::on(const ipc::RunStep& run) {
  require(job_ && job_->queries_added() == job_->spec().queries, "step before the queries");
  const JobSpec& spec = job_->spec();
  const bool neighbours = spec.output == Output::neighbours;
  require(run.rows <= spec.tile_rows && (run.rows > 0 || job_->tile_rows() > 0) &&
              run.first_query < spec.queries && (run.k > 0 || !neighbours),
          "step out of range");
  ipc::Cursor input = transfer_.input();
  const TaggedRows tile = take_rows(input, run.rows, run.tagged != 0);
  const std::span<const double> cutoffs = input.take<double>(neighbours ? spec.queries : 0);
  const StepResult result = job_->run({tile, run.first_query, run.k, cutoffs, run.rows_before});
  ipc::Cursor output = transfer_.output();
  output.put(result.matches);
  output.put(result.values);
  return {ipc::Outcome::done, result.end_query, result.matches.size() + result.values.size()};
}

std::nullopt_t JobRequests::on(const ipc::CloseJob& /*close*/) {
  job_.reset();
  return std::nullopt;
}

TaggedRows JobRequests::take_rows(ipc::Cursor& input, size_t count, bool tagged) {
  const Shape shape = job_->spec().shape;
  const std::span<const std::byte> bytes = input.take<std::byte>(count * shape.row_bytes());
  transfer_.expect(bytes.size());
  return {{bytes.data(), count, shape}, input.take<int64_t>(tagged ? count : 0)};
}

}  // namespace pgexact
