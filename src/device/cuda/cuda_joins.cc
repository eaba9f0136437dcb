// The cuda device's joins.
#include <array>

#include "device/cuda/cuda_device.h"
#include "device/cuda/join_kernels.h"
#include "device/cuda/layout.h"
#include "device/cuda/resources.h"
#include "device/gpu/job_streams.h"

namespace pgexact::cuda {
namespace {

struct Scratch {
  DeviceArray<double> centre;
  DeviceArray<float> rotation;
  DeviceArray<float> residuals;
  DeviceArray<CodeStats> stats;
  DeviceArray<QueryCoefficients> coefficients;
  DeviceArray<double> cutoffs;
  DeviceArray<unsigned long long> counts;
  DeviceArray<Pair> screened;
  DeviceArray<Match> matches;
  DeviceArray<double> sums;
  DeviceArray<uint32_t> members;
  DeviceArray<uint32_t> ends;
};

constexpr size_t job_streams = 8;
using Streams = JobStreams<Stream, Scratch>;
using JobStream = Streams::JobStream;

class CudaBlock final : public VectorBlock {
 public:
  CudaBlock(Streams& streams, const BlockSpec& spec)
      : streams_(streams),
        side_(spec.side),
        shape_(spec.shape),
        code_dims_(round_up(shape_.dims, chunk_dims)),
        host_cells_(spec.cells),
        user_(streams) {
    const auto [lock, stream] = streams_.borrow();
    const size_t rows = spec.cells;
    values_.reserve(stream, rows * shape_.row_bytes());
    if (shape_.element == Element::sparse) cells_.reserve(stream, rows);
    if (spec.coded) {
      // A kernel may read one chunk of 16 rows past the end.
      const size_t code_bytes = round_up(rows, tile_rows) * code_dims_ + 16 * chunk_dims;
      check(cudaMemsetAsync(codes_.reserve(stream, code_bytes), 0, code_bytes, stream.get()));
      coefficients_.reserve(stream, rows);
    }
    stream.finish();
  }

  void write(size_t first, const Rows& rows, const Coding* coding,
             std::span<CodeStats> out) override {
    const auto [lock, stream] = streams_.borrow();
    size_t first_cell = first;
    if (shape_.element == Element::sparse) {
      const std::span<const size_t> cells = host_cells_.place(first, rows);
      stream.upload(cells_.data() + first, cells);
      first_cell = cells[0];
    }
    stream.upload(values_.data() + first_cell * shape_.row_bytes(), rows.bytes());
    if (coding != nullptr) queue_encoding(stream, {first, rows.count}, *coding, out);
    stream.finish();
  }

  void read(Range rows, std::byte* out) override {
    const auto [lock, stream] = streams_.borrow();
    stream.download(std::span(out, rows.count * shape_.row_bytes()),
                    values_.data() + rows.first * shape_.row_bytes());
    stream.finish();
  }

  void copy(size_t first, const StoredRows& from, const Coding& coding,
            std::span<CodeStats> out) override {
    const auto [lock, stream] = streams_.borrow();
    const std::byte* values = static_cast<const CudaBlock&>(from.block).values_.data();
    const size_t bytes = shape_.row_bytes();
    check(cudaMemcpyAsync(values_.data() + first * bytes, values + from.rows.first * bytes,
                          from.rows.count * bytes, cudaMemcpyDeviceToDevice, stream.get()));
    queue_encoding(stream, {first, from.rows.count}, coding, out);
    stream.finish();
  }

  void encode(Range rows, const Coding& coding, std::span<CodeStats> out) override {
    const auto [lock, stream] = streams_.borrow();
    queue_encoding(stream, rows, coding, out);
    stream.finish();
  }

  void set_coefficients(size_t first, std::span<const RowCoefficients> coefficients) override {
    const auto [lock, stream] = streams_.borrow();
    stream.upload(coefficients_.data() + first, coefficients);
    stream.finish();
  }

  BlockView view() const {
    return {values_.data(), shape_, codes_.data(), code_dims_, coefficients_.data(), cells_.data()};
  }

 private:
  void queue_encoding(JobStream& stream, Range rows, const Coding& coding,
                      std::span<CodeStats> out) {
    code_dims_ = round_up(coding.dims(), chunk_dims);
    const EncodeTask task{view(),
                          side_,
                          rows,
                          coding.centre.metric,
                          stream.centre.assign(stream, coding.centre.point),
                          stream.stats.reserve(stream, rows.count)};
    if (coding.projection) {
      float* units = stream.residuals.reserve(stream, rows.count * (shape_.dims + code_dims_));
      launch_project(stream.get(), task,
                     {stream.rotation.assign(stream, coding.projection->rotation.values),
                      coding.projection->rounding, units, units + rows.count * shape_.dims});
    } else {
      launch_encode(stream.get(), task);
    }
    stream.download(out, task.out);
  }

  Streams& streams_;
  Side side_;
  Shape shape_;
  size_t code_dims_;
  SparseCells host_cells_;
  DeviceArray<size_t> cells_;
  DeviceArray<std::byte> values_;
  DeviceArray<int8_t> codes_;
  DeviceArray<RowCoefficients> coefficients_;
  Streams::User user_;
};

PairsView view_of(const Pairs& pairs) {
  return {pairs.metric, static_cast<const CudaBlock&>(pairs.query_block).view(), pairs.queries,
          static_cast<const CudaBlock&>(pairs.row_block).view(), pairs.rows};
}

size_t attribute(int ordinal, cudaDeviceAttr name) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, ordinal));
  return static_cast<size_t>(value);
}

class CudaJoins final : public JoinDevice {
 public:
  CudaJoins(int ordinal, Budget& memory, ThreadPool& threads)
      : processors_(attribute(ordinal, cudaDevAttrMultiProcessorCount)),
        is_hopper_(attribute(ordinal, cudaDevAttrComputeCapabilityMajor) == 9),
        memory_(memory),
        threads_(threads),
        jobs_(job_streams, ordinal, memory, Priority::low) {}

  SliceLimits limits() const override {
    return {85 * query_multiple, processors_ << 32, processors_ << 25,
            slice_matches(memory_, job_streams), job_streams};
  }

  ProjectionCosts projection_costs() const override {
    return {50, 100 * static_cast<double>(processors_), 700};
  }

  ThreadPool& threads() override { return threads_; }

  std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) override {
    return std::make_unique<CudaBlock>(jobs_, spec);
  }

  std::optional<Effort> match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                              std::span<const double> cutoffs, const Nearest& /*nearest*/,
                              std::vector<Match>& out) override {
    const auto [lock, stream] = jobs_.borrow();
    const PairsView view = view_of(pairs);
    const size_t capacity = std::min(limits().matches, pairs.queries.count * pairs.rows.count);
    std::array<unsigned long long, 2> counts{};
    unsigned long long* counters = stream.counts.reserve(stream, counts.size());
    check(cudaMemsetAsync(counters, 0, sizeof counts, stream.get()));
    List<Pair> screened{nullptr, counters, capacity};
    if (!coefficients.empty()) {
      screened.items = stream.screened.reserve(stream, capacity);
      const QueryCoefficients* given = stream.coefficients.assign(stream, coefficients);
      if (!is_hopper_ || !launch_hopper_screen(stream.get(), view, given, screened)) {
        launch_screen(stream.get(), view, given, screened);
      }
    }
    const List<Match> matches{stream.matches.reserve(stream, capacity), counters + 1, capacity};
    const double* limits = stream.cutoffs.assign(stream, cutoffs);
    switch (view.row_block.shape.element) {
      case Element::float32:
      case Element::float64:
        launch_verify(stream.get(), view, screened, limits, matches);
        break;
      case Element::bit:
        launch_match_bits(stream.get(), view, limits, matches);
        break;
      case Element::sparse:
        launch_match_sparse(stream.get(), view, limits,
                            stream.sums.reserve(stream, pairs.rows.count), matches);
        break;
    }
    stream.download<unsigned long long>(counts, counters);
    stream.finish();
    if (std::max(counts[0], counts[1]) > capacity) return {};
    out.resize(counts[1]);
    stream.download<Match>(out, matches.items);
    stream.finish();
    return Effort{coefficients.empty() ? pairs.queries.count * pairs.rows.count
                                       : size_t{counts[0]}};
  }

  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    const auto [lock, stream] = jobs_.borrow();
    launch_dense(stream.get(), view_of(pairs), stream.sums.reserve(stream, out.size()));
    stream.download(out, stream.sums.data());
    stream.finish();
  }

  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    const auto [lock, stream] = jobs_.borrow();
    launch_add_rows(stream.get(), static_cast<const CudaBlock&>(block).view(),
                    {{stream.members.assign(stream, groups.members), groups.members.size()},
                     {stream.ends.assign(stream, groups.ends), groups.ends.size()}},
                    stream.sums.assign(stream, sums));
    stream.download(sums, stream.sums.data());
    stream.finish();
  }

 private:
  size_t processors_;
  bool is_hopper_;
  Budget& memory_;
  ThreadPool& threads_;
  Streams jobs_;
};

}  // namespace

std::unique_ptr<JoinDevice> make_joins(int ordinal, Budget& memory, ThreadPool& threads) {
  return std::make_unique<CudaJoins>(ordinal, memory, threads);
}

}  // namespace pgexact::cuda
