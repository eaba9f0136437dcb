// The keys that name a job's rows: their SQL type, storage, order and equality. KeyList and KeyTags
// copy each key that they keep, and borrow their KeyType, which must outlive them.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <unordered_map>

#include "extension/pg/boundary.h"

namespace pgexact {

class KeyType {
 public:
  explicit KeyType(Oid type);

  Oid oid() const { return oid_; }
  bool is_integer() const;

  // Whether a query's column of this type can serve as the key.
  bool accepts(Oid column_type) const;

  // A copy in `context` that depends on nothing else.
  Datum copy(Datum key, MemoryContext context) const;

  // In the current memory context.
  Datum make_array(std::span<Datum> keys) const;

  // The key's text form, cut short if it is long.
  std::string show(Datum key) const;

 private:
  Oid oid_;
  Oid base_;
  int16 length_ = 0;
  bool by_value_ = false;
  char alignment_ = 0;
};

// Keys by row number.
class KeyList {
 public:
  explicit KeyList(const KeyType& type) : type_(type) {}

  void add(Datum key) { keys_.push_back(type_.copy(key, memory_.get())); }
  Datum operator[](size_t row) const { return keys_[row]; }
  // Unless it is inlined, GCC takes it for a function with no effect, and drops the call.
  [[gnu::always_inline]] void prefetch(size_t row) const { __builtin_prefetch(&keys_[row]); }
  size_t size() const { return keys_.size(); }
  void clear() {
    keys_.clear();
    memory_.reset();
  }

 private:
  const KeyType& type_;
  OwnedContext memory_;
  std::deque<Datum> keys_;
};

// Whether one key sorts before another.
class KeyOrder {
 public:
  // Raises 42883 if the type cannot be sorted.
  KeyOrder(const KeyType& type, Oid collation);

  bool operator()(Datum a, Datum b) const;

 private:
  FmgrInfo* compare_;
  Oid collation_;
};

// Gives equal keys, and only those, equal numbers.
class KeyTags {
 public:
  // Raises 42883 if the type cannot be sorted.
  explicit KeyTags(const KeyType& type);

  int64_t tag(Datum key) { return is_integer_ ? DatumGetInt64(key) : look_up(key); }
  // The first key that got the tag.
  Datum key_of(int64_t tag) const {
    return is_integer_ ? Int64GetDatum(tag) : keys_[static_cast<size_t>(tag)];
  }

 private:
  int64_t look_up(Datum key);

  bool is_integer_;
  KeyOrder order_;
  FmgrInfo* hash_;  // null if the type has no hash function
  KeyList keys_;
  std::unordered_map<uint32, std::map<Datum, int64_t, KeyOrder>> tags_;  // by hash
};

}  // namespace pgexact
