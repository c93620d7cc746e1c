#pragma once

#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "vrnn/io/stored_tensor.hpp"

namespace vrnn {

using Metadata = std::map<std::string, std::string>;

namespace detail {

inline constexpr std::string_view metadata_key = "__metadata__";

/// A nlohmann::json SAX handler for a safetensors header. The DOM parser would accept duplicate keys, and takes
/// quadratic time when a callback limits its depth.
class HeaderParser {
 public:
  struct Entry {
    std::string name;
    StoredTensor tensor{};  // without its bytes
    Shape offsets{};        // {begin, end} in the data section
  };

  std::vector<Entry> entries;
  Metadata metadata;

  explicit HeaderParser(std::string_view source) : source_(source) {}

  bool start_object(size_t /*size*/) {
    if (depth_ == 1 && name_ != metadata_key) entries.push_back({name_});
    if (depth_ > 1) require_ignored_value();
    enter_container();
    keys_[depth_ - 1] = KeySet();  // clear() would keep, and rescan, the buckets of a large object
    return true;
  }

  bool key(std::string& text) {
    check(keys_[depth_ - 1].insert(text).second, "duplicate key ", text);
    if (depth_ == 1) name_ = text;
    if (depth_ == 2) attribute_ = text;
    return true;
  }

  bool end_object() {
    if (--depth_ != 1 || name_ == metadata_key) return true;
    for (const char* attribute : {"dtype", "shape", "data_offsets"}) {
      check(keys_[1].contains(attribute), name_, " has no ", attribute);
    }
    const Entry& entry = entries.back();
    check(entry.offsets.size() == 2 && entry.offsets[0] <= entry.offsets[1], name_, " has a bad data_offsets");
    entry.tensor.require_layout(std::string(source_) + ": " + name_, entry.offsets[1] - entry.offsets[0]);
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (depth_ != 2 || !find_size_list()) require_ignored_value();
    return enter_container();
  }

  bool end_array() {
    --depth_;
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    Shape* sizes = depth_ == 3 ? find_size_list() : nullptr;
    if (!sizes || sizes->size() == StoredTensor::max_rank || value >> 48 != 0) return require_ignored_value();
    sizes->push_back(value);
    return true;
  }

  bool string(std::string& text) {
    if (depth_ == 2 && name_ == metadata_key) {
      metadata.emplace(attribute_, std::move(text));
    } else if (depth_ == 2 && attribute_ == "dtype") {
      entries.back().tensor.dtype = std::move(text);
    } else {
      require_ignored_value();
    }
    return true;
  }

  bool null() { return (depth_ == 1 && name_ == metadata_key) || require_ignored_value(); }
  bool boolean(bool /*value*/) { return require_ignored_value(); }
  bool number_integer(std::int64_t /*value*/) { return require_ignored_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return require_ignored_value(); }
  bool binary(const auto& /*value*/) { return require_ignored_value(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) {
    check(false, std::string_view(error.what()).substr(0, 300));
    return false;
  }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, source_, " has a damaged header: ", parts...);
  }

 private:
  using KeySet = std::unordered_set<std::string>;

  bool enter_container() {
    check(++depth_ <= keys_.size(), "it is nested too deeply");
    return true;
  }

  Shape* find_size_list() {
    if (name_ == metadata_key) return nullptr;
    if (attribute_ == "shape") return &entries.back().tensor.shape;
    return attribute_ == "data_offsets" ? &entries.back().offsets : nullptr;
  }

  /// Only a tensor's unknown attributes, which the reference implementation also ignores, may have arbitrary values.
  bool require_ignored_value() {
    check(depth_ > 0, "it is not a JSON object");
    check(depth_ > 1, name_, " is not a JSON object");
    check(name_ != metadata_key, "the metadata value ", attribute_, " is not a string");
    check(attribute_ != "dtype" && !find_size_list(), name_, " has a bad ", attribute_);
    return true;
  }

  std::string_view source_;
  size_t depth_ = 0;
  std::string name_, attribute_;  // the current keys at depths 1 and 2
  std::array<KeySet, 4> keys_;    // those seen in the open object at each depth
};

}  // namespace detail
}  // namespace vrnn
