#include "extension/types/values.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "extension/pg/pglz.h"
#include "simd/elements.h"

extern "C" {
#include <access/toast_compression.h>
#include <port/pg_bswap.h>
#include <utils/builtins.h>
#include <utils/fmgroids.h>
#include <utils/lsyscache.h>
#include <utils/memutils.h>
}

namespace pgexact {
namespace {

ArrayType* read_array(Datum value, Format format) {
  if (format == Format::text) value = parse_array(value);
  auto* array = reinterpret_cast<ArrayType*>(detoast(value));
  if (ARR_NDIM(array) == 0) throw SqlError{ERRCODE_DATA_EXCEPTION, "vector cannot be empty"};
  if (ARR_HASNULL(array) && array_contains_nulls(array)) {
    throw SqlError{ERRCODE_NULL_VALUE_NOT_ALLOWED, "vector cannot contain NULL"};
  }
  return array;
}

void check_limit(const char* value, size_t count, size_t limit, const char* parts) {
  if (count <= limit) return;
  throw SqlError{
      ERRCODE_PROGRAM_LIMIT_EXCEEDED,
      std::string(value) + " cannot have more than " + std::to_string(limit) + " " + parts,
      "This one has " + std::to_string(count) + "."};
}

size_t checked_dims(int dims) {
  check_limit("vector", static_cast<size_t>(dims), max_dims, "dimensions");
  return static_cast<size_t>(dims);
}

[[noreturn]] void throw_wrong_axes(const char* expected, int axes) {
  throw SqlError{ERRCODE_DATA_EXCEPTION, std::string("expected ") + expected + ", not a " +
                                             std::to_string(axes) + "-D array"};
}

// Calls `use` with each element of an array that has no NULLs.
template <class Use>
void for_each_element(ArrayType* array, Use&& use) {
  ArrayIterator iterator = pg([&] { return array_create_iterator(array, 0, nullptr); });
  Datum element = 0;
  bool is_null = false;
  for (size_t i = 0; array_iterate(iterator, &element, &is_null); ++i) {
    check_interrupts();
    use(i, element);
  }
}

double number_value(Datum number, Oid type) {
  if (type == INT2OID) return DatumGetInt16(number);
  if (type == INT4OID) return DatumGetInt32(number);
  if (type == INT8OID) return static_cast<double>(DatumGetInt64(number));
  return pg([&] { return DatumGetFloat8(DirectFunctionCall1(numeric_float8, number)); });
}

Rows rows_of(ArrayType* array, size_t count, size_t dims) {
  Oid type = ARR_ELEMTYPE(array);
  if (!is_number(type)) type = base_type(type);
  if (type == FLOAT4OID || type == FLOAT8OID) {
    return {reinterpret_cast<const std::byte*>(ARR_DATA_PTR(array)),
            count,
            {type == FLOAT4OID ? Element::float32 : Element::float64, dims}};
  }
  if (!is_number(type)) {
    throw SqlError{ERRCODE_DATATYPE_MISMATCH, std::string("vector cannot have elements of type ") +
                                                  pg([&] { return format_type_be(type); })};
  }
  auto* values = allocate<double>(count * dims);
  for_each_element(array, [&](size_t i, Datum number) { values[i] = number_value(number, type); });
  return {reinterpret_cast<const std::byte*>(values), count, {Element::float64, dims}};
}

Rows rows_of_vectors(ArrayType* array, Format format) {
  if (ARR_NDIM(array) != 1) throw_wrong_axes("a 1-D array of vectors", ARR_NDIM(array));
  const auto count = static_cast<size_t>(ARR_DIMS(array)[0]);
  Shape shape{};
  float* values = nullptr;
  for_each_element(array, [&](size_t i, Datum element) {
    const Vector row = read_vector(element, format);
    if (i == 0) {
      shape = row.shape;
      values = allocate<float>(count * shape.dims);
    }
    if (row.shape.dims != shape.dims) throw_dims_differ(shape.dims, row.shape.dims);
    row.copy_to(values + i * shape.dims);
  });
  return {reinterpret_cast<const std::byte*>(values), count, shape};
}

}  // namespace

varlena* detoast(Datum value) {
  auto* stored = reinterpret_cast<varlena*>(DatumGetPointer(value));
  if (!VARATT_IS_EXTENDED(stored)) return stored;
  if (VARATT_IS_COMPRESSED(stored) &&
      VARDATA_COMPRESSED_GET_COMPRESS_METHOD(stored) == TOAST_PGLZ_COMPRESSION_ID) {
    const size_t size = VARDATA_COMPRESSED_GET_EXTSIZE(stored);
    auto* plain = allocate<unsigned char>(VARHDRSZ + size + pglz_slack);
    const auto* packed = reinterpret_cast<const unsigned char*>(stored);
    if (decode_pglz({packed + VARHDRSZ_COMPRESSED, packed + VARSIZE(stored)},
                    {plain + VARHDRSZ, size})) {
      SET_VARSIZE(plain, VARHDRSZ + size);
      return reinterpret_cast<varlena*>(plain);
    }
  }
  return pg([&] { return pg_detoast_datum(stored); });
}

Datum parse_array(Datum literal) {
  std::string text = read_text(literal);
  // An array's own literal may start with its bounds, as in [0:1]={1,2}.
  if (text.find('{') == std::string::npos) {
    std::ranges::replace(text, '[', '{');
    std::ranges::replace(text, ']', '}');
  }
  return pg([&] { return OidInputFunctionCall(F_ARRAY_IN, text.data(), FLOAT8OID, -1); });
}

size_t append_bits(Datum value, Format format, std::vector<uint64_t>& out) {
  if (format == Format::integer) {
    out.push_back(pg_hton64(DatumGetInt64(value)));
    return 64;
  }
  const auto* stored = reinterpret_cast<const varlena*>(DatumGetPointer(value));
  if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored)) stored = detoast(value);
  std::span<const char> bytes(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
  size_t length = 8 * bytes.size();
  if (format == Format::bits) {
    int32 stated = 0;
    std::memcpy(&stated, bytes.data(), sizeof stated);
    length = static_cast<size_t>(stated);
    bytes = bytes.subspan(sizeof stated);
  }
  if (length == 0) throw SqlError{ERRCODE_DATA_EXCEPTION, "bit string cannot be empty"};
  check_limit("bit string", length, max_bits, "bits");
  prefetch_next_row(bytes.data(), bytes.size());
  const size_t first = out.size();
  out.resize(first + divide_up(length, 64));
  std::memcpy(&out[first], bytes.data(), divide_up(length, 8));
  return length;
}

Vector read_any_vector(Datum value, Format format) {
  if (format == Format::sparsevec) {
    const auto* words = reinterpret_cast<const uint32_t*>(detoast(value));
    check_limit("sparse vector", words[2], max_nonzeros, "non-zero elements");
    return {words + 2, {Element::sparse, words[1]}};
  }
  if (format == Format::bits || format == Format::bytea || format == Format::integer) {
    std::vector<uint64_t> words;
    const Shape shape{Element::bit, append_bits(value, format, words)};
    auto* lasting = allocate<uint64_t>(words.size());
    std::ranges::copy(words, lasting);
    return {lasting, shape};
  }
  if (format == Format::array || format == Format::text) {
    ArrayType* array = read_array(value, format);
    if (ARR_NDIM(array) != 1) throw_wrong_axes("a vector (a 1-D array)", ARR_NDIM(array));
    return rows_of(array, 1, checked_dims(ARR_DIMS(array)[0]))[0];
  }
  const auto* header = reinterpret_cast<const PgvectorHeader*>(detoast(value));
  const Shape shape{Element::float32, checked_dims(header->dims)};
  if (format == Format::vector) return {header + 1, shape};
  auto* values = allocate<float>(shape.dims);
  simd::widen_halves(reinterpret_cast<const uint16_t*>(header + 1), shape.dims, values);
  return {values, shape};
}

Matrix read_matrix(Datum value, Format format, VectorsIn where) {
  if (format == Format::vector || format == Format::halfvec) {
    return {Rows::of(read_vector(value, format)), true};
  }
  ArrayType* array = read_array(value, format);
  if (!is_number(ARR_ELEMTYPE(array))) {
    const std::optional<Format> inner = dense_pgvector_format(base_type(ARR_ELEMTYPE(array)));
    if (inner) return {rows_of_vectors(array, *inner), false};
  }
  const int* lengths = ARR_DIMS(array);
  const bool or_vector = where == VectorsIn::rows_or_itself;
  if (ARR_NDIM(array) == 1 && or_vector) return {rows_of(array, 1, checked_dims(lengths[0])), true};
  if (ARR_NDIM(array) != 2) {
    throw_wrong_axes(or_vector ? "a vector or a matrix" : "a matrix (a 2-D array)",
                     ARR_NDIM(array));
  }
  checked_dims(lengths[where == VectorsIn::columns ? 0 : 1]);
  return {rows_of(array, static_cast<size_t>(lengths[0]), static_cast<size_t>(lengths[1])), false};
}

double check_finite(const Vector& vector) {
  const double largest = max_magnitude(vector);
  if (std::isfinite(largest)) return largest;
  throw SqlError{ERRCODE_DATA_EXCEPTION, std::isnan(largest)
                                             ? "vector cannot contain NaN"
                                             : "vector cannot contain an infinite value"};
}

void throw_dims_differ(size_t first, size_t second, Element element) {
  const char* start =
      element == Element::bit ? "different bit lengths " : "different vector dimensions ";
  throw SqlError{ERRCODE_DATA_EXCEPTION,
                 start + std::to_string(first) + " and " + std::to_string(second)};
}

std::string read_text(Datum value) {
  const varlena* text = detoast(value);
  return {VARDATA(text), VARSIZE(text) - VARHDRSZ};
}

Metric read_metric(Datum name) {
  constexpr std::pair<const char*, Metric> metrics[] = {
      {"l2", Metric::l2}, {"cosine", Metric::cosine},   {"inner_product", Metric::inner_product},
      {"l1", Metric::l1}, {"hamming", Metric::hamming}, {"jaccard", Metric::jaccard}};
  const std::string given = read_text(name);
  for (const auto& [known, metric] : metrics) {
    if (pg_strcasecmp(given.c_str(), known) == 0) return metric;
  }
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "unknown metric \"" + given + "\"", "",
                 "Valid metrics are \"l2\", \"cosine\", \"inner_product\" and \"l1\", and for bit "
                 "strings \"hamming\" and \"jaccard\"."};
}

void check_metric_fits(Metric metric, Element element) {
  if (is_of_bits(metric) == (element == Element::bit)) return;
  if (element == Element::bit) {
    throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "metric does not fit bit strings", "",
                   "Use \"hamming\" or \"jaccard\"."};
  }
  throw SqlError{ERRCODE_INVALID_PARAMETER_VALUE, "metric does not fit vectors of numbers",
                 "\"hamming\" and \"jaccard\" take bit, varbit, bytea and bigint."};
}

NewArray new_array(Element element, std::span<const size_t> lengths) {
  size_t count = 1;
  for (const size_t length : lengths) count *= length;
  const size_t bytes = ARR_OVERHEAD_NONULLS(lengths.size()) + Shape{element, count}.row_bytes();
  if (count > MaxArraySize || bytes > MaxAllocSize) {
    throw SqlError{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "result is too large for one array",
                   "It would have " + std::to_string(count) + " elements; an array holds at most " +
                       std::to_string(MaxArraySize) + ".",
                   "Use a table function such as knn_join or batch_knn."};
  }
  auto* array = reinterpret_cast<ArrayType*>(allocate<char>(bytes));
  std::memset(array, 0, ARR_OVERHEAD_NONULLS(lengths.size()));
  SET_VARSIZE(array, bytes);
  array->ndim = static_cast<int>(lengths.size());
  array->elemtype = element == Element::float32 ? FLOAT4OID : FLOAT8OID;
  for (size_t i = 0; i < lengths.size(); ++i) {
    ARR_DIMS(array)[i] = static_cast<int>(lengths[i]);
    ARR_LBOUND(array)[i] = 1;
  }
  return {PointerGetDatum(array), ARR_DATA_PTR(array)};
}

}  // namespace pgexact
