// The vulkan device's joins. The GPU holds the codes and screens them. The vectors stay in blocks
// of the cpu device, since all else takes float64.
#include <bit>
#include <numeric>

#include "codec/int8/encode_rows.h"
#include "device/cpu/cpu_device.h"
#include "device/gpu/job_streams.h"
#include "device/vulkan/arguments.h"
#include "device/vulkan/stream.h"
#include "device/vulkan/verify.h"

namespace pgexact::vulkan {
namespace {

// While the host verifies one call's pairs, the GPU screens another's.
constexpr size_t job_streams = 8;
constexpr size_t most_call_queries = 21 * query_multiple;
// Longer ranges verify fewer pairs, but list more.
constexpr size_t range_stride = 7;

static_assert(query_multiple % screened_queries == 0 && sizeof(RowCoefficients) == chunk_bytes);

// It is small, and slow to allocate, so it is kept between jobs.
struct Scratch {
  Buffer input, output;
};

using Streams = JobStreams<Stream, Scratch>;
using JobStream = Streams::JobStream;

// A block's codes are cut into segments, each as long as a buffer allows.
class VulkanBlock final : public VectorBlock {
 public:
  VulkanBlock(Context& context, Streams& streams, JoinDevice& host, Budget& host_memory,
              const BlockSpec& spec)
      : streams_(streams),
        pool_(host.threads()),
        host_share_(
            host_memory.take(spec.cells * (spec.shape.row_bytes() + sizeof(RowCoefficients)))),
        vectors_(host.make_block({spec.side, spec.metric, spec.shape, spec.cells, false})),
        coefficients_(spec.coded && spec.side == Side::candidates ? spec.cells : 0),
        header_tiling_{chunk_bytes, chunk_bytes, tile_rows, 0,
                       1 + divide_up(spec.shape.dims, chunk_bytes)},
        code_tiling_{spec.shape.dims, chunk_bytes, tile_rows, 1, header_tiling_.tile_pieces},
        segment_rows_(context.capabilities.buffer_bytes / code_tiling_.bytes_for(tile_rows) *
                      tile_rows) {
    for (size_t first = 0; spec.coded && first < spec.cells; first += segment_rows_) {
      segments_.emplace_back(context, Memory::device,
                             code_tiling_.bytes_for(std::min(segment_rows_, spec.cells - first)));
    }
  }

  void write(size_t first, const Rows& rows, const Coding* coding,
             std::span<CodeStats> out) override {
    vectors_->write(first, rows, nullptr, {});
    if (coding != nullptr) encode({first, rows.count}, *coding, out);
  }

  void read(Range rows, std::byte* out) override { vectors_->read(rows, out); }

  void encode(Range rows, const Coding& coding, std::span<CodeStats> out) override {
    const size_t dims = code_tiling_.row_bytes = coding.dims();
    const Array<int8_t> codes(rows.count * dims);
    encode_rows(pool_, coding, int8_limits, dense_rows(*vectors_, rows), out,
                [&](size_t i, const int16_t* wide) { std::copy_n(wide, dims, &codes[i * dims]); });
    store(rows, code_tiling_, codes.data());
  }

  void set_coefficients(size_t first, std::span<const RowCoefficients> given) override {
    std::ranges::copy(given, &coefficients_[first]);
    store({first, given.size()}, header_tiling_, given.data());
  }

  const VectorBlock& vectors() const { return *vectors_; }
  const RowCoefficients* coefficients() const { return coefficients_.data(); }
  const Tiling& code_tiling() const { return code_tiling_; }

  // Some of a block's rows that lie in one segment.
  struct Piece {
    const Buffer& segment;
    size_t origin;  // the segment's first row
    Range rows;     // counted from that
  };

  std::vector<Piece> pieces(Range rows) const {
    std::vector<Piece> found;
    for (size_t first = rows.first; first < rows.end(); first += found.back().rows.count) {
      const size_t origin = first / segment_rows_ * segment_rows_;
      found.push_back({segments_.at(first / segment_rows_),
                       origin,
                       {first - origin, rows.within({origin, segment_rows_}).count}});
    }
    return found;
  }

 private:
  void store(Range rows, const Tiling& tiling, const void* data) {
    const auto [lock, stream] = streams_.borrow();
    const auto* next = static_cast<const std::byte*>(data);
    for (const Piece& piece : pieces(rows)) {
      std::vector<uint32_t> numbers(piece.rows.count);
      std::iota(numbers.begin(), numbers.end(), narrow(piece.rows.first));
      stream.write(piece.segment, tiling, numbers, next);
      next += numbers.size() * tiling.row_bytes;
    }
  }

  Streams& streams_;
  ThreadPool& pool_;
  Budget::Share host_share_;
  std::unique_ptr<VectorBlock> vectors_;
  Array<RowCoefficients> coefficients_;
  Tiling header_tiling_;
  Tiling code_tiling_;
  size_t segment_rows_;
  std::vector<Buffer> segments_;
};

const VulkanBlock& own(const VectorBlock& block) { return static_cast<const VulkanBlock&>(block); }

Pairs on_host(const Pairs& pairs) {
  return {pairs.metric, own(pairs.query_block).vectors(), pairs.queries,
          own(pairs.row_block).vectors(), pairs.rows};
}

// How many spans of `size`, from a multiple of that, the range touches.
size_t spans_touched(Range range, size_t size) {
  return divide_up(range.end(), size) - range.first / size;
}

// Appends the pairs that may match, unless that would make more than `most`.
bool screen_pieces(JobStream& stream, const Tiling& tiling, const VulkanBlock::Piece& queries,
                   std::span<const QueryCoefficients> coefficients, const VulkanBlock::Piece& rows,
                   size_t most, std::vector<ScreenedPair>& out) {
  const size_t room = std::min(most - out.size(), queries.rows.count * rows.rows.count);
  std::vector<QueryCoefficients> input(1 + coefficients.size());
  std::ranges::copy(coefficients, input.begin() + 1);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(input));
  stream.begin(std::array<const Buffer*, 4>{
      &stream.input.reserve(stream.context(), Memory::uncounted_device, bytes.size()),
      &stream.output.reserve(stream.context(), Memory::host,
                             std::bit_ceil(1 + room) * sizeof(ScreenedPair)),
      &queries.segment, &rows.segment});
  stream.upload(stream.input, bytes);
  const bool has_matrices = stream.context().capabilities.matrices;
  const size_t across = has_matrices ? divide_up(queries.rows.count, matrix_queries)
                                     : spans_touched(queries.rows, screened_queries);
  stream.launch(has_matrices ? Kernel::matrix_screen : Kernel::screen,
                across * spans_touched(rows.rows, tile_rows),
                ScreenArguments{narrow(tiling.pieces()), narrow(tiling.tile_pieces),
                                narrow(queries.rows.first), narrow(queries.rows.end()),
                                narrow(rows.rows.first), narrow(rows.rows.end()),
                                narrow(queries.origin), narrow(rows.origin), narrow(room)});
  stream.launch(Kernel::report, 1, uint32_t{1});
  stream.finish();
  const size_t listed = *stream.output.data<uint32_t>();
  if (listed > room) return false;
  const auto* first = stream.output.data<ScreenedPair>() + 1;
  out.insert(out.end(), first, first + listed);
  return true;
}

class VulkanJoins final : public JoinDevice {
 public:
  VulkanJoins(Context& context, ThreadPool& threads, size_t host_memory)
      : context_(context),
        host_(make_cpu_joins(threads, context.memory)),
        host_memory_(host_memory),
        streams_(job_streams, context, Priority::low) {}

  SliceLimits limits() const override {
    const SliceLimits host = host_->limits();
    return {
        most_call_queries, context_.work_limits().screening,
        host.full_work,    std::min(host.matches, slice_matches(context_.memory, job_streams) - 1),
        job_streams,       range_stride};
  }

  // The host rotates, fits and verifies. Its costs are in its own speed of screening, which is in
  // proportion to the work that it takes in a call; a call of the GPU lasts about as long.
  ProjectionCosts projection_costs() const override {
    const ProjectionCosts host = host_->projection_costs();
    const double lead = std::max(1.0, static_cast<double>(context_.work_limits().screening) /
                                          static_cast<double>(host_->limits().coded_work));
    return {host.rotation * lead, host.fit * lead, host.verify * lead};
  }

  ThreadPool& threads() override { return host_->threads(); }

  bool takes(Element element) const override { return is_dense(element); }

  std::unique_ptr<VectorBlock> make_block(const BlockSpec& spec) override {
    return std::make_unique<VulkanBlock>(context_, streams_, *host_, host_memory_, spec);
  }

  std::optional<Effort> match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
                              std::span<const double> cutoffs, const Nearest& nearest,
                              std::vector<Match>& out) override {
    if (coefficients.empty()) return host_->match(on_host(pairs), {}, cutoffs, nearest, out);
    std::vector<ScreenedPair> screened;
    if (!screen(pairs, coefficients, screened)) return {};
    const VulkanBlock& rows = own(pairs.row_block);
    return verify({pairs.metric,
                   dense_rows(own(pairs.query_block).vectors(), {0, pairs.queries.end()}),
                   dense_rows(rows.vectors(), {0, pairs.rows.end()}),
                   {rows.coefficients(), pairs.rows.end()},
                   pairs.queries,
                   cutoffs,
                   nearest},
                  screened, threads(), out);
  }

  void dense_sums(const Pairs& pairs, std::span<double> out) override {
    host_->dense_sums(on_host(pairs), out);
  }

  void add_rows(const VectorBlock& block, const Groups& groups, std::span<double> sums) override {
    host_->add_rows(own(block).vectors(), groups, sums);
  }

 private:
  bool screen(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
              std::vector<ScreenedPair>& out) {
    const auto [lock, stream] = streams_.borrow();
    const VulkanBlock& row_block = own(pairs.row_block);
    for (const VulkanBlock::Piece& queries : own(pairs.query_block).pieces(pairs.queries)) {
      for (const VulkanBlock::Piece& rows : row_block.pieces(pairs.rows)) {
        if (!screen_pieces(stream, row_block.code_tiling(), queries,
                           coefficients.first(queries.rows.count), rows, limits().matches, out)) {
          return false;
        }
      }
      coefficients = coefficients.subspan(queries.rows.count);
    }
    return true;
  }

  Context& context_;
  std::unique_ptr<JoinDevice> host_;
  Budget host_memory_;  // the vectors count against the device's budget, and against this
  Streams streams_;
};

}  // namespace

std::unique_ptr<JoinDevice> make_joins(Context& context, ThreadPool& threads, size_t host_memory) {
  return std::make_unique<VulkanJoins>(context, threads, host_memory);
}

}  // namespace pgexact::vulkan
