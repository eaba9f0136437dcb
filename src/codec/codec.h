// A codec owns one representation of an index's rows: their encoding, size, bounds and CPU kernels.
//
// To all other code a slot is two opaque strings of bytes, a header and a code, and a query is one.
// A codec never changes once it is made, so any number of threads may share it.
#pragma once

#include <memory>
#include <optional>

#include "search/interval.h"
#include "search/selection.h"
#include "vector/metric.h"
#include "vector/rows.h"

namespace pgexact {

// Part of the page format.
enum class CodecKind : uint32_t { int8, tokens, l1, bits, sparse };

inline CodecKind codec_kind_for(Metric metric, Element element = Element::float32) {
  if (!is_dense(element)) return element == Element::bit ? CodecKind::bits : CodecKind::sparse;
  if (metric == Metric::l1) return CodecKind::l1;
  return metric == Metric::maxsim ? CodecKind::tokens : CodecKind::int8;
}

// In bytes.
struct RowSize {
  size_t header;
  size_t code;

  size_t total() const { return header + code; }
};

// The rounding of the operator whose result a bound must stay under. Part of the page format.
enum class Precision : uint32_t { float32, float64 };

// All that it takes to make the same codec in another process.
struct CodecSpec {
  CodecKind kind;
  Metric metric;
  Precision precision;
  uint32_t dims;

  // Whether a row and a query are matrices.
  bool has_tokens() const { return kind == CodecKind::tokens; }
  // Whether a row may take several slots, which are then consecutive.
  bool spans_slots() const { return has_tokens() || kind == CodecKind::sparse; }
  Element element() const;  // of the vectors that it takes; float32 stands for any dense one
  size_t centre_dims() const { return is_dense(element()) ? dims : 0; }
  RowSize row_size() const;  // of a slot
  bool operator==(const CodecSpec&) const = default;
};

// No codec gives a longer vector a bound, so no centre is longer either.
inline constexpr double largest_coded_norm = 1e15;

// Every distance between two vectors that have bounds.
inline Interval coded_distances(Metric metric) {
  constexpr double longest = 2 * largest_coded_norm;
  if (metric == Metric::maxsim) return {-1e9 * longest * longest, 1e9 * longest * longest};
  if (is_of_bits(metric)) return {0, metric == Metric::hamming ? double{max_bits} : 1};
  if (metric == Metric::l1) return {0, 256 * longest};
  if (metric == Metric::inner_product) return {-longest * longest, longest * longest};
  return {0, metric == Metric::cosine ? 2 : 2 * longest};
}

// The point that rows are coded relative to. Any centre gives valid bounds; one among the rows
// gives tight ones.
struct Centre {
  Metric metric = Metric::l2;
  std::vector<double> point;
};

// Rows whose headers lie back to back, aligned to 4 bytes, and whose codes do too.
struct EncodedRows {
  RowSize size{};
  size_t count = 0;
  const std::byte* headers = nullptr;
  const std::byte* codes = nullptr;

  EncodedRows slice(Range rows) const {
    return {size, rows.count, headers + rows.first * size.header, codes + rows.first * size.code};
  }
  std::span<const std::byte> header_bytes() const { return {headers, count * size.header}; }
  std::span<const std::byte> code_bytes() const { return {codes, count * size.code}; }
  bool operator==(const EncodedRows& other) const {
    return std::ranges::equal(header_bytes(), other.header_bytes()) &&
           std::ranges::equal(code_bytes(), other.code_bytes());
  }
};

// Room for such rows.
struct RowSpace {
  RowSize size{};
  std::byte* headers = nullptr;
  std::byte* codes = nullptr;

  RowSpace from(size_t row) const {
    return {size, headers + row * size.header, codes + row * size.code};
  }
  EncodedRows rows(size_t count) const { return {size, count, headers, codes}; }
  void store(const EncodedRows& given) const {
    std::ranges::copy(given.header_bytes(), headers);
    std::ranges::copy(given.code_bytes(), codes);
  }
};

// Owns uninitialised room for `count` rows.
class EncodedBuffer {
 public:
  EncodedBuffer(RowSize size, size_t count)
      : size_(size), count_(count), headers_(count * size.header), codes_(count * size.code) {}

  RowSpace space() const { return {size_, headers_.data(), codes_.data()}; }
  EncodedRows rows() const { return space().rows(count_); }

 private:
  RowSize size_;
  size_t count_;
  Array<std::byte> headers_;
  Array<std::byte> codes_;
};

// One thread's share of a pass, for requests that can share it.
class CpuPass {
 public:
  virtual ~CpuPass() = default;

  // Offers consecutive slots of one of the requests' ranges. `upcoming` is the codes that will come
  // next, to prefetch; it need not be a valid address. A row's slots must all come, in order.
  virtual void offer(size_t range, size_t first_slot, const EncodedRows& rows,
                     const void* upcoming) = 0;
  // A batch for each request, from all that was offered.
  virtual std::vector<Batch> finish() = 0;
};

// Bounds one query's distances on both sides. For one thread.
class Enclosure {
 public:
  virtual ~Enclosure() = default;

  // What the operator may return for each row, valid until the next call. `upcoming` is as above.
  virtual std::span<const Interval> distances(const EncodedRows& rows, const void* upcoming) = 0;
};

class Codec {
 public:
  explicit Codec(const CodecSpec& spec) : spec_(spec) {}
  virtual ~Codec() = default;

  const CodecSpec& spec() const { return spec_; }
  RowSize row_size() const { return spec_.row_size(); }
  virtual size_t query_size() const = 0;  // for each of its vectors; a multiple of 8

  // The centre for an index's first row.
  virtual Centre first_centre(const Vector& /*row*/) const { return {spec_.metric, {}}; }
  // A centre whose bounds would be clearly tighter for rows like the sample, if there is one.
  // `next` is the row about to be added.
  virtual std::optional<Centre> better_centre(const Centre& /*current*/,
                                              const EncodedRows& /*sample*/,
                                              const Vector& /*next*/) const {
    return {};
  }
  // Whether two rows lie so much the same way from their centre that one between them would be far
  // better.
  virtual bool lean_together(const EncodedRows& /*one*/, const EncodedRows& /*other*/) const {
    return false;
  }
  // Grows with the looseness of a row's bounds. It compares one row's codes under two centres.
  virtual double coarseness(const EncodedRows& /*row*/) const { return 0; }

  // If a row may span slots, these two take the vectors of one row.
  virtual size_t slots_for(const Rows& rows) const { return rows.count; }
  virtual void encode_rows(const Centre& centre, const Rows& rows, RowSpace out) const = 0;
  // Marks slots as holding no row, so that a pass leaves them out. It writes only their headers.
  virtual void mark_free(RowSpace out, size_t count) const = 0;
  // How many of these slots, from the first on, belong to a row that starts before them.
  virtual size_t later_slots(const EncodedRows& /*rows*/) const { return 0; }
  // Whether the stored slots give valid bounds for these vectors, which take as many. Comparing
  // bytes suits a codec whose codes are the same on every CPU.
  virtual bool describes(const Centre& centre, const EncodedRows& stored, const Rows& rows) const {
    const EncodedBuffer due(row_size(), slots_for(rows));
    encode_rows(centre, rows, due.space());
    return due.rows() == stored;
  }

  virtual void append_query(const Centre& centre, const Vector& query,
                            std::vector<std::byte>& out) const = 0;
  // The requests must outlive the pass.
  virtual std::unique_ptr<CpuPass> begin_pass(std::span<const ScanRequest> requests) const = 0;
  // For rows of the centre that the query was encoded for.
  virtual std::unique_ptr<Enclosure> begin_enclosure(std::span<const std::byte> query) const = 0;
  // The operator's result is at least this for a row with this bound or any larger one.
  virtual double least_distance(float bound) const = 0;

 private:
  CodecSpec spec_;
};

// Whether make_codec() takes the spec, which may have come from another process.
bool is_valid(const CodecSpec& spec);
std::unique_ptr<const Codec> make_codec(const CodecSpec& spec);

}  // namespace pgexact
