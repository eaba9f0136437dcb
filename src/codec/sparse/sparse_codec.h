// The codec of sparse vectors. A row takes a slot for each 32 of its non-zeros, and a query is a
// table by key.
//
// Only a row's first slot becomes a candidate. A slot that is taken for part of the wrong row can
// only lower that one's bound.
#pragma once

#include "codec/codec.h"
#include "codec/sparse/formulas.h"

namespace pgexact {

std::unique_ptr<const Codec> make_sparse_codec(const CodecSpec& spec);

// The vector's screened_size().
inline double screened_size(Metric metric, const SparseVector& vector) {
  const Sums sums = sparse_sums(Sum::absolute_difference, vector, {});
  return screened_size(metric, sums.aa, sums.main);
}

inline const SparseHeader* sparse_headers(const EncodedRows& rows) {
  return reinterpret_cast<const SparseHeader*>(rows.headers);
}

}  // namespace pgexact
