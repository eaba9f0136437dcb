#include "device/opencl/opencl_device.h"

#include <mutex>

#include "codec/int8/encode_rows.h"
#include "codec/int8/screen_kernel.h"
#include "device/opencl/opencl_scans.h"

namespace pgexact::opencl {
namespace {

std::string text_property(cl_device_id device, cl_device_info name) {
  return property<std::array<char, 1024>>(device, name).data();
}

struct Scratch {
  Buffer coefficients, cutoffs, counts, screened, matches, sums, members, ends;
};

// The queue on which all jobs take turns, and the scratch memory that goes with a turn.
struct JobStream : Queue, Scratch {
  JobStream(Context& context, size_t threads) : Queue(context), pool(threads) {}

  ThreadPool pool;
  std::mutex turn;
  std::atomic<size_t> blocks = 0;  // the scratch memory goes with the last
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

  void write(size_t first, const Rows& rows, const Centre* centre,
             std::span<CodeStats> out) override {
    std::vector<int8_t> narrow(out.size() * code_dims);
    if (centre != nullptr) {
      encode_rows(stream.pool, *centre, int8_limits, rows, out, [&](size_t i, const int16_t* wide) {
        std::copy_n(wide, shape.dims, &narrow[i * code_dims]);
      });
    }
    const std::lock_guard lock(stream.turn);
    stream.write(values, first * shape.row_bytes(), rows.bytes());
    if (centre != nullptr) stream.write<int8_t>(codes, first * code_dims, narrow);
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

// The kernels' struct Pairs.
std::array<cl_uint, 7> describe(const Pairs& pairs) {
  const Shape shape = own(pairs.row_block).shape;
  const auto narrow = [](auto... values) { return std::array{static_cast<cl_uint>(values)...}; };
  return narrow(pairs.metric, shape.element, shape.dims, pairs.queries.first, pairs.queries.count,
                pairs.rows.first, pairs.rows.count);
}

class OpenclDevice final : public Device {
 public:
  OpenclDevice(cl_device_id card, size_t memory_limit, size_t threads)
      : context_(card, memory_limit),
        units_(std::min<size_t>(property<cl_uint>(card, CL_DEVICE_MAX_COMPUTE_UNITS), 256)),
        jobs_(context_, threads),
        scans_(context_) {}

  std::string kind() const override { return "opencl"; }
  std::string name() const override { return text_property(context_.device, CL_DEVICE_NAME); }
  std::string driver() const override { return text_property(context_.device, CL_DRIVER_VERSION); }
  Budget& memory() override { return context_.memory; }
  SliceLimits limits() const override {
    return {4096, units_ << 26, units_ << 22, slice_matches(context_.memory, 1), 1};
  }

  std::unique_ptr<VectorBlock> make_block(Side /*side*/, Shape shape, size_t rows,
                                          bool coded) override {
    return std::make_unique<OpenclBlock>(jobs_, shape, rows, coded);
  }

  bool match(const Pairs& pairs, std::span<const QueryCoefficients> coefficients,
             std::span<const double> cutoffs, std::vector<Match>& out) override {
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
      if (listed > capacity) return false;
    }
    jobs_.launch(Kernel::verify, listed, describe(pairs), queries.values, rows.values,
                 jobs_.screened, !coefficients.empty(), listed,
                 jobs_.assign(jobs_.cutoffs, cutoffs),
                 jobs_.matches.reserve(context_, capacity * sizeof(Match)), jobs_.counts, capacity);
    jobs_.read<cl_uint>(jobs_.counts, counts);
    if (counts[1] > capacity) return false;
    out.resize(counts[1]);
    jobs_.read<Match>(jobs_.matches, out);
    return true;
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

  std::unique_ptr<IndexPart> make_part(size_t dims) override {
    return opencl::make_part(scans_, dims);
  }

  // The codes are a part's largest buffer.
  size_t most_slots(size_t dims) const override {
    const size_t slots = context_.largest_buffer / round_up(dims, chunk_dims);
    return std::min(max_slots, slots / slot_group * slot_group);
  }

 private:
  Context context_;
  size_t units_;
  JobStream jobs_;
  ScanStream scans_;
};

// Exact answers need both kinds of number.
bool is_usable(cl_device_id device) {
  return property<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0 &&
         (property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) != 0 &&
         property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) >= slot_group;
}

std::vector<cl_device_id> usable_devices(cl_device_type type) {
  constexpr cl_uint most = 64;
  std::array<cl_platform_id, most> platforms{};
  cl_uint count = 0;
  // It fails when there is none.
  if (PGEXACT_CL(clGetPlatformIDs)(most, platforms.data(), &count) != CL_SUCCESS) return {};
  std::vector<cl_device_id> usable;
  for (cl_platform_id platform : std::span(platforms).first(std::min(count, most))) {
    std::array<cl_device_id, most> devices{};
    cl_uint found = 0;
    if (PGEXACT_CL(clGetDeviceIDs)(platform, type, most, devices.data(), &found) != CL_SUCCESS)
      continue;
    std::copy_if(devices.begin(), devices.begin() + std::min(found, most),
                 std::back_inserter(usable), is_usable);
  }
  return usable;
}

// Memory that is the host's own must leave the server most of it.
size_t default_memory(cl_device_id device) {
  const size_t all = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  return property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0 ? all / 4 : all / 10 * 8;
}

}  // namespace

std::vector<std::unique_ptr<Device>> open_devices(const Choice& choice) {
  std::vector<cl_device_id> usable = usable_devices(CL_DEVICE_TYPE_GPU);
  if (usable.empty() && !choice.gpus_only) usable = usable_devices(CL_DEVICE_TYPE_ALL);
  if (usable.empty()) throw DeviceError("OpenCL: no driver offers a GPU with double precision");
  std::vector<std::unique_ptr<Device>> devices;
  for (size_t i = 0; i < (choice.cards.empty() ? usable.size() : choice.cards.size()); ++i) {
    const size_t card = choice.cards.empty() ? i : choice.cards[i];
    if (card >= usable.size())
      throw DeviceError("OpenCL: there is no card " + std::to_string(card));
    const size_t memory =
        choice.memory_limit > 0 ? choice.memory_limit : default_memory(usable[card]);
    devices.push_back(std::make_unique<OpenclDevice>(usable[card], memory, choice.threads));
  }
  return devices;
}

}  // namespace pgexact::opencl
