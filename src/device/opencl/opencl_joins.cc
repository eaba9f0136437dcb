// The opencl device's joins. It quantises rows on the host.
#include <mutex>

#include "codec/int8/encode_rows.h"
#include "codec/int8/screen_kernel.h"
#include "device/opencl/opencl_device.h"
#include "device/opencl/queue.h"

namespace pgexact::opencl {
namespace {

struct Scratch {
  Buffer coefficients, cutoffs, counts, screened, matches, sums, members, ends;
};

// The stream that all jobs share, one call at a time, and its scratch memory.
struct JobStream : Queue, Scratch {
  JobStream(Context& context, ThreadPool& threads) : Queue(context), pool(threads) {}

  ThreadPool& pool;
  std::mutex turn;
  std::atomic<size_t> blocks = 0;  // the scratch memory is freed with the last block
};

struct OpenclBlock final : VectorBlock {
  OpenclBlock(JobStream& jobs, Shape row_shape, size_t rows, bool coded)
      : stream(jobs), shape(row_shape), code_dims(round_up(shape.dims, chunk_dims)) {
    values.reserve(stream.context(), rows * shape.row_bytes());
    if (coded) {
      codes.reserve(stream.context(), rows * code_dims);
      coefficients.reserve(stream.context(), rows * sizeof(RowCoefficients));
    }
    ++stream.blocks;
  }

  ~OpenclBlock() override {
    const std::lock_guard lock(stream.turn);
    if (--stream.blocks == 0) static_cast<Scratch&>(stream) = {};
  }

  void write(size_t first, const Rows& rows, const Coding* coding,
             std::span<CodeStats> out) override {
    if (coding != nullptr) write_codes(first, rows, *coding, out);
    const std::lock_guard lock(stream.turn);
    stream.write(values, first * shape.row_bytes(), rows.bytes());
  }

  void read(Range rows, std::byte* out) override {
    const std::lock_guard lock(stream.turn);
    stream.read(values, std::span(out, rows.count * shape.row_bytes()),
                rows.first * shape.row_bytes());
  }

  void encode(Range rows, const Coding& coding, std::span<CodeStats> out) override {
    RowBuffer held(shape, rows.count);
    read(rows, held.extend(rows.count));
    write_codes(rows.first, held.rows(), coding, out);
  }

  void write_codes(size_t first, const Rows& rows, const Coding& coding, std::span<CodeStats> out) {
    code_dims = round_up(coding.dims(), chunk_dims);
    std::vector<int8_t> narrow(rows.count * code_dims);
    encode_rows(stream.pool, coding, int8_limits, rows, out, [&](size_t i, const int16_t* wide) {
      std::copy_n(wide, coding.dims(), &narrow[i * code_dims]);
    });
    const std::lock_guard lock(stream.turn);
    stream.write<int8_t>(codes, first * code_dims, narrow);
  }

  void set_coefficients(size_t first, std::span<const RowCoefficients> given) override {
    const std::lock_guard lock(stream.turn);
    stream.write(coefficients, first, given);
  }

  JobStream& stream;
  Shape shape;
  size_t code_dims;
  Buffer values, codes, coefficients;
};

const OpenclBlock& own(const VectorBlock& block) { return static_cast<const OpenclBlock&>(block); }

// Packs the arguments as `struct Pairs` in join_kernels.cl.
std::array<cl_uint, 8> describe(const Pairs& pairs) {
  const Shape shape = own(pairs.row_block).shape;
  const auto narrow = [](auto... values) { return std::array{static_cast<cl_uint>(values)...}; };
  return narrow(pairs.metric, shape.element, shape.dims, own(pairs.row_block).code_dims,
                pairs.queries.first, pairs.queries.count, pairs.rows.first, pairs.rows.count);
}

class OpenclJoins final : public JoinDevice {
 public:
  OpenclJoins(Context& context, ThreadPool& threads)
      : context_(context),
        units_(
            std::min<size_t>(property<cl_uint>(context.device, CL_DEVICE_MAX_COMPUTE_UNITS), 256)),
        jobs_(context, threads) {}

  SliceLimits limits() const override {
    return {4096, units_ << 26, units_ << 22, slice_matches(context_.memory, 1), 1};
  }

  // The host rotates the vectors.
  ProjectionCosts projection_costs() const override {
    const auto units = static_cast<double>(units_);
    return {3 * units / static_cast<double>(jobs_.pool.size()), units, 30};
  }

  ThreadPool& threads() override { return jobs_.pool; }

  bool takes(Element element) const override { return is_dense(element); }

  std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) override {
    return std::make_unique<OpenclBlock>(jobs_, spec.shape, spec.cells, spec.coded);
  }

  std::optional<Effort> match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                              std::span<const double> cutoffs, const Nearest& /*nearest*/,
                              std::vector<Match>& out) override {
    const std::lock_guard lock(jobs_.turn);
    const OpenclBlock& queries = own(pairs.query_block);
    const OpenclBlock& rows = own(pairs.row_block);
    size_t listed = pairs.queries.count * pairs.rows.count;
    const size_t capacity = std::min(limits().matches, listed);
    std::array<cl_uint, 2> counts{};  // screened, and matched
    jobs_.fill(jobs_.counts.reserve(context_, sizeof counts), 0, counts.size(), cl_uint{0});
    jobs_.screened.reserve(context_, capacity * sizeof(Pair));
    if (!coefficients.empty()) {
      jobs_.launch(Kernel::screen,
                   divide_up(pairs.queries.count, 4) * divide_up(pairs.rows.count, 4),
                   describe(pairs), queries.codes, jobs_.assign(jobs_.coefficients, coefficients),
                   rows.codes, rows.coefficients, jobs_.screened, jobs_.counts, capacity);
      jobs_.read<cl_uint>(jobs_.counts, counts);
      listed = counts[0];
      if (listed > capacity) return {};
    }
    jobs_.launch(Kernel::verify, listed, describe(pairs), queries.values, rows.values,
                 jobs_.screened, !coefficients.empty(), listed,
                 jobs_.assign(jobs_.cutoffs, cutoffs),
                 jobs_.matches.reserve(context_, capacity * sizeof(Match)), jobs_.counts, capacity);
    jobs_.read<cl_uint>(jobs_.counts, counts);
    if (counts[1] > capacity) return {};
    out.resize(counts[1]);
    jobs_.read<Match>(jobs_.matches, out);
    return Effort{listed};
  }

  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    const std::lock_guard lock(jobs_.turn);
    jobs_.launch(Kernel::dense, out.size(), describe(pairs), own(pairs.query_block).values,
                 own(pairs.row_block).values, jobs_.sums.reserve(context_, out.size_bytes()));
    jobs_.read(jobs_.sums, out);
  }

  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    const std::lock_guard lock(jobs_.turn);
    const Shape shape = own(block).shape;
    jobs_.launch(Kernel::add_rows, sums.size(), own(block).values,
                 shape.element == Element::float64, shape.dims,
                 jobs_.assign(jobs_.members, groups.members), jobs_.assign(jobs_.ends, groups.ends),
                 groups.ends.size(), jobs_.assign<double>(jobs_.sums, sums));
    jobs_.read(jobs_.sums, sums);
  }

 private:
  Context& context_;
  size_t units_;
  JobStream jobs_;
};

}  // namespace

std::unique_ptr<JoinDevice> make_joins(Context& context, ThreadPool& threads) {
  return std::make_unique<OpenclJoins>(context, threads);
}

}  // namespace pgexact::opencl
