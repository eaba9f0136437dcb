// The opencl device's joins. It quantises rows on the host.
#include "codec/int8/encode_rows.h"
#include "codec/int8/screen_kernel.h"
#include "device/gpu/job_streams.h"
#include "device/opencl/opencl_device.h"
#include "device/opencl/queue.h"

namespace pgexact::opencl {
namespace {

struct Scratch {
  Buffer coefficients, cutoffs, counts, screened, matches, sums, members, ends;
};

using Streams = JobStreams<Queue, Scratch>;

struct OpenclBlock final : VectorBlock {
  OpenclBlock(Context& context, Streams& jobs, ThreadPool& threads, const BlockSpec& spec)
      : streams(jobs),
        pool(threads),
        shape(spec.shape),
        code_dims(round_up(shape.dims, chunk_dims)),
        user(jobs) {
    values.reserve(context, spec.cells * shape.row_bytes());
    if (spec.coded) {
      codes.reserve(context, spec.cells * code_dims);
      coefficients.reserve(context, spec.cells * sizeof(RowCoefficients));
    }
  }

  void write(size_t first, const Rows& rows, const Coding* coding,
             std::span<CodeStats> out) override {
    if (coding != nullptr) write_codes(first, rows, *coding, out);
    streams.borrow().stream.write(values, first * shape.row_bytes(), rows.bytes());
  }

  void read(Range rows, std::byte* out) override {
    streams.borrow().stream.read(values, std::span(out, rows.count * shape.row_bytes()),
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
    encode_rows(pool, coding, int8_limits, rows, out, [&](size_t i, const int16_t* wide) {
      std::copy_n(wide, coding.dims(), &narrow[i * code_dims]);
    });
    streams.borrow().stream.write<int8_t>(codes, first * code_dims, narrow);
  }

  void set_coefficients(size_t first, std::span<const RowCoefficients> given) override {
    streams.borrow().stream.write(coefficients, first, given);
  }

  Streams& streams;
  ThreadPool& pool;
  Shape shape;
  size_t code_dims;
  Buffer values, codes, coefficients;
  Streams::User user;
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
        pool_(threads),
        streams_(1, context) {}

  SliceLimits limits() const override {
    return {4096, units_ << 26, units_ << 22, slice_matches(context_.memory, 1), 1};
  }

  // The host rotates the vectors.
  ProjectionCosts projection_costs() const override {
    const auto units = static_cast<double>(units_);
    return {3 * units / static_cast<double>(pool_.size()), units, 30};
  }

  ThreadPool& threads() override { return pool_; }

  bool takes(Element element) const override { return is_dense(element); }

  std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) override {
    return std::make_unique<OpenclBlock>(context_, streams_, pool_, spec);
  }

  std::optional<Effort> match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                              std::span<const double> cutoffs, const Nearest& /*nearest*/,
                              std::vector<Match>& out) override {
    const auto [lock, stream] = streams_.borrow();
    const OpenclBlock& queries = own(pairs.query_block);
    const OpenclBlock& rows = own(pairs.row_block);
    size_t listed = pairs.queries.count * pairs.rows.count;
    const size_t capacity = std::min(limits().matches, listed);
    std::array<cl_uint, 2> counts{};  // screened, and matched
    stream.fill(stream.counts.reserve(context_, sizeof counts), 0, counts.size(), cl_uint{0});
    stream.screened.reserve(context_, capacity * sizeof(Pair));
    if (!coefficients.empty()) {
      stream.launch(
          Kernel::screen, divide_up(pairs.queries.count, 4) * divide_up(pairs.rows.count, 4),
          describe(pairs), queries.codes, stream.assign(stream.coefficients, coefficients),
          rows.codes, rows.coefficients, stream.screened, stream.counts, capacity);
      stream.read<cl_uint>(stream.counts, counts);
      listed = counts[0];
      if (listed > capacity) return {};
    }
    stream.launch(
        Kernel::verify, listed, describe(pairs), queries.values, rows.values, stream.screened,
        !coefficients.empty(), listed, stream.assign(stream.cutoffs, cutoffs),
        stream.matches.reserve(context_, capacity * sizeof(Match)), stream.counts, capacity);
    stream.read<cl_uint>(stream.counts, counts);
    if (counts[1] > capacity) return {};
    out.resize(counts[1]);
    stream.read<Match>(stream.matches, out);
    return Effort{listed};
  }

  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    const auto [lock, stream] = streams_.borrow();
    stream.launch(Kernel::dense, out.size(), describe(pairs), own(pairs.query_block).values,
                  own(pairs.row_block).values, stream.sums.reserve(context_, out.size_bytes()));
    stream.read(stream.sums, out);
  }

  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    const auto [lock, stream] = streams_.borrow();
    const Shape shape = own(block).shape;
    stream.launch(Kernel::add_rows, sums.size(), own(block).values,
                  shape.element == Element::float64, shape.dims,
                  stream.assign(stream.members, groups.members),
                  stream.assign(stream.ends, groups.ends), groups.ends.size(),
                  stream.assign<double>(stream.sums, sums));
    stream.read(stream.sums, sums);
  }

 private:
  Context& context_;
  size_t units_;
  ThreadPool& pool_;
  Streams streams_;
};

}  // namespace

std::unique_ptr<JoinDevice> make_joins(Context& context, ThreadPool& threads) {
  return std::make_unique<OpenclJoins>(context, threads);
}

}  // namespace pgexact::opencl
