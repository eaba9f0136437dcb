#include "worker/job_requests.h"

namespace pgexact {

using ipc::Outcome;
using ipc::Reply;
using ipc::require;

namespace {

// Returns the first cell of each sparse row, and checks that the rows fill the bytes exactly.
std::vector<size_t> find_cells(std::span<const std::byte> bytes, size_t count) {
  std::vector<size_t> cells;
  size_t next = 0;
  while (cells.size() < count && next * sparse_cell_bytes < bytes.size()) {
    const uint32_t nonzeros = *reinterpret_cast<const uint32_t*>(&bytes[next * sparse_cell_bytes]);
    require(nonzeros <= max_nonzeros, "sparse row out of range");
    cells.push_back(
        std::exchange(next, next + divide_up(sparse_bytes(nonzeros), sparse_cell_bytes)));
  }
  require(cells.size() == count && next * sparse_cell_bytes == bytes.size(),
          "sparse row out of range");
  return cells;
}

}  // namespace

Reply JobRequests::on(const ipc::OpenJob& open) {
  job_.reset();
  DeviceQueue& emptiest = worker_.resident_indexes().placer().emptiest_device();
  DeviceQueue& queue =
      emptiest.device().joins().takes(open.spec.shape.element) ? emptiest : worker_.host();
  const bool gives_up = open.when_full == ipc::WhenFull::give_up;
  const size_t bytes = open.spec.rough_bytes();
  // A job that can be retried with fewer rows leaves a quarter of the free memory to others.
  if (gives_up && bytes > queue.free_bytes() / 4 * 3) {
    return {Outcome::no_room};
  }
  while (true) {
    try {
      job_.emplace(queue.device().joins(), open.spec, pause_);
      tagged_ = {};
      return {Outcome::done, 0, job_->most_pairs()};
    } catch (const std::bad_alloc&) {
      if (gives_up || bytes > queue.device().memory().limit() ||
          !worker_.resident_indexes().placer().evict_oldest(queue)) {
        return {Outcome::no_room};
      }
    }
  }
}

Reply JobRequests::on(const ipc::RunJob& run) {
  require(job_.has_value(), "no job is open");
  const JobSpec& spec = job_->spec();
  ipc::Cursor input = transfer_.input();
  input.take<std::byte>(run.input_start);
  if (run.filled.count > 0) fill(run, input);
  if (run.copied.count > 0) {
    require(spec.coded() && run.copied.end() <= job_->size(Side::candidates) &&
                run.copied.count <= spec.capacity(Side::queries),
            "copy out of range");
    job_->fill({.copied = run.copied});
    tagged_.fill(tagged_[static_cast<size_t>(Side::candidates)]);
  }
  if (run.queries.count == 0) return {};

  Step step{run.queries, run.rows, run.k, {}, run.rows_before};
  require(run.queries.end() <= job_->size(Side::queries) && run.rows.count > 0 &&
              run.rows.end() <= job_->size(Side::candidates) &&
              (run.k > 0 || spec.output != Output::neighbours) && step.result_fits(spec.output),
          "step out of range");
  step.cutoffs = input.take<double>(gives_matches(spec.output) ? run.queries.count : 0);
  const StepResult result = job_->run(step);
  ipc::Cursor output = transfer_.output();
  output.put(result.matches);
  output.put(result.values);
  return {result.too_many ? Outcome::too_many : Outcome::done, 0,
          result.matches.size() + result.values.size()};
}

void JobRequests::fill(const ipc::RunJob& run, ipc::Cursor& input) {
  const JobSpec& spec = job_->spec();
  require(run.filled.first <= job_->size(run.side) && run.filled.end() <= spec.capacity(run.side),
          "too many rows");
  bool& tagged = tagged_.at(static_cast<size_t>(run.side));
  require(run.filled.first == 0 || tagged == (run.tagged != 0), "tags on some rows only");
  tagged = run.tagged != 0;
  const bool is_sparse = spec.shape.element == Element::sparse;
  const auto bytes = input.take<std::byte>((is_sparse ? run.filled_cells : run.filled.count) *
                                           spec.shape.row_bytes());
  const std::span<const int64_t> tags = input.take<int64_t>(tagged ? run.filled.count : 0);
  transfer_.prepare_copy(bytes.size());
  Rows rows{bytes.data(), run.filled.count, spec.shape};
  std::vector<size_t> cells;
  if (is_sparse) {
    sparse_rows_.assign(bytes.begin(), bytes.end());
    cells = find_cells(sparse_rows_, rows.count);
    rows = {sparse_rows_.data(), rows.count, spec.shape, cells.data()};
  }
  job_->fill({run.side, run.filled.first, {rows, tags}});
}

Reply JobRequests::on(const ipc::AddUp& add) {
  require(job_ && is_dense(job_->spec().shape.element) &&
              add.queries.end() <= job_->size(Side::queries),
          "step out of range");
  const std::vector<uint32_t> labels = transfer_.input().copy<uint32_t>(add.queries.count);
  const std::span sums =
      transfer_.output().take<double>(add.groups.count * job_->spec().shape.dims);
  job_->add_up({add.queries.first, labels, add.groups, sums});
  return {};
}

std::nullopt_t JobRequests::on(const ipc::CloseJob& /*close*/) {
  job_.reset();
  return std::nullopt;
}

}  // namespace pgexact
