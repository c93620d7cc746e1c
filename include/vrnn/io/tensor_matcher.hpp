#pragma once

#include "vrnn/io/save.hpp"

namespace vrnn::detail {

/// Collects the differences between a file and a model, to report them in one Error.
class MismatchList {
 public:
  template <class... Parts>
  void add(const Parts&... parts) {
    if (++count_ > max_listed_count) return;
    if (count_ > 1) message_ << "; ";
    (message_ << ... << parts);
  }

  void throw_if_any(const std::string& source) {
    if (count_ > max_listed_count) message_ << "; and " << count_ - max_listed_count << " more";
    if (count_ > 0) fail(source, " does not fit the model: ", message_.str());
  }

 private:
  static constexpr size_t max_listed_count = 24;

  std::ostringstream message_;
  size_t count_ = 0;
};

/// Pairs a model's tensor fields with a file's tensors. A tied field has several names, and needs a tensor under one.
class TensorMatcher {
 public:
  struct Match {
    std::string name;                      // the field's first name that the file has, or else its first name
    const StoredTensor* tensor = nullptr;  // null while the file has none of the field's names
    bool is_required = false;

    template <class T>
    [[nodiscard]] Tensor<T> read() const {
      return tensor->as<T>(name);
    }
  };

  TensorMatcher(const Safetensors& file, MismatchList& mismatches) : file_(file), mismatches_(mismatches) {}

  /// Adds a name for the field at `field`. Without `shape`, the tensor is optional and may have any shape.
  template <class T>
  const Match& match(const std::string& name, const void* field, const Shape* shape) {
    if (!field_names_.insert(name).second) mismatches_.add("the model has two tensors named ", name);
    const auto [entry, is_new] = matches_.try_emplace(field, Match{name, nullptr, shape != nullptr});
    Match& result = entry->second;
    if (is_new) ordered_matches_.push_back(&result);
    const StoredTensor* tensor = find_tensor(name);
    if (!tensor && shape) tensor = find_tensor(remove_layer_suffix(name));
    if (!tensor) return result;

    used_tensors_.insert(tensor);
    tensor->require_readable<T>(name);
    if (shape && tensor->shape != *shape) {
      mismatches_.add(name, " has shape ", Dims{tensor->shape}, ", but must have ", Dims{*shape});
    }
    if (!result.tensor) {
      result.name = name;
      result.tensor = tensor;
    } else if (!are_equal<T>(*result.tensor, *tensor)) {
      mismatches_.add(result.name, " and ", name, " are tied in the model, but differ in the file");
    }
    return result;
  }

  /// Reports fields without a tensor, and tensors under `prefix` without a field.
  void report_unmatched(const std::string& prefix) {
    for (const Match* match : ordered_matches_) {
      if (match->is_required && !match->tensor) mismatches_.add(match->name, " is missing");
    }
    for (auto it = file_.tensors.lower_bound(prefix); it != file_.tensors.end() && it->first.starts_with(prefix);
         ++it) {
      if (!used_tensors_.contains(&it->second)) mismatches_.add(it->first, " is not used by the model");
    }
  }

 private:
  /// Follows an alias, which safetensors.torch.save_model writes as metadata[name] = the stored tensor's name.
  [[nodiscard]] const StoredTensor* find_tensor(const std::string& name) const {
    auto found = file_.tensors.find(name);
    const auto alias = file_.metadata.find(name);
    if (found == file_.tensors.end() && alias != file_.metadata.end()) found = file_.tensors.find(alias->second);
    return found == file_.tensors.end() ? nullptr : &found->second;
  }

  /// Compares bit patterns, so that NaN equals itself.
  template <class T>
  static bool are_equal(const StoredTensor& a, const StoredTensor& b) {
    if (a.shape != b.shape) return false;
    if (a.dtype == b.dtype) return &a == &b || a.bytes == b.bytes;
    return StoredTensor::own(a.as<T>("")).bytes == StoredTensor::own(b.as<T>("")).bytes;
  }

  const Safetensors& file_;
  MismatchList& mismatches_;
  std::map<const void*, Match> matches_;
  std::vector<const Match*> ordered_matches_;
  std::unordered_set<std::string> field_names_;
  std::unordered_set<const void*> used_tensors_;
};

}  // namespace vrnn::detail
