#pragma once

#include <nlohmann/json.hpp>

#include "vrnn/io/checksum.hpp"
#include "vrnn/io/file.hpp"
#include "vrnn/io/header_parser.hpp"

namespace vrnn {

/// The contents of a safetensors file: 8 bytes of header length, a JSON header, then the tensors' bytes.
class Safetensors {
 public:
  static constexpr size_t max_header_bytes = size_t{16} << 20;
  static constexpr const char* format_version = "1";

  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
  std::string source = "the safetensors data";  ///< names the file in error messages

  // read, parse and write are templates so that a program which calls none does not compile the JSON library.

  /// Throws an Error if the file is unreadable, malformed or fails its checksum.
  template <class Json = nlohmann::json>
  static Safetensors read(const Path& path) {
    detail::Reader reader(path);
    Safetensors file;
    file.source = path.string();
    const auto bytes = std::make_shared<std::string>();
    file.decode<Json>([&](size_t size) {
      reader.append(*bytes, size - bytes->size());
      return std::string_view(*bytes);
    });
    for (auto& [name, tensor] : file.tensors) tensor.owner = bytes;
    return file;
  }

  /// Borrows `bytes`, which must outlive the result.
  template <class Json = nlohmann::json>
  static Safetensors parse(std::string_view bytes) {
    Safetensors file;
    file.decode<Json>([&](size_t /*size*/) { return bytes; });
    return file;
  }

  /// Takes ownership of a temporary, which a borrowed view would outlive.
  template <class Json = nlohmann::json, std::same_as<std::string> Bytes>
  static Safetensors parse(Bytes&& bytes) {
    const auto owner = std::make_shared<const std::string>(std::forward<Bytes>(bytes));
    Safetensors file = parse<Json>(std::string_view(*owner));
    for (auto& [name, tensor] : file.tensors) tensor.owner = owner;
    return file;
  }

  /// Adds the format version and a checksum to the metadata. Every tensor is aligned to its element size.
  template <class Json = nlohmann::json>
  void write(const Path& path) const {
    std::vector<const NamedTensor*> ordered;
    ordered.reserve(tensors.size());
    for (const NamedTensor& entry : tensors) ordered.push_back(&entry);
    // The format forbids padding, so alignment takes descending element size.
    std::ranges::stable_sort(ordered, std::greater{},
                             [](const auto* entry) { return entry->second.get_element_bits(); });
    const std::string header = encode_header<Json>(ordered);
    std::vector<std::string_view> buffers{header};
    for (const NamedTensor* entry : ordered) buffers.push_back(entry->second.bytes);
    write_file(path, buffers);
  }

  [[nodiscard]] const StoredTensor& at(const std::string& name) const {
    const auto found = tensors.find(name);
    require(found != tensors.end(), source, " has no tensor ", name);
    return found->second;
  }

  template <class T = float>
  [[nodiscard]] Tensor<T> get(const std::string& name) const {
    return at(name).as<T>(name);
  }

  /// The metadata value for `key`. Throws an Error if there is none.
  [[nodiscard]] const std::string& note(const std::string& key) const {
    const auto found = metadata.find(key);
    require(found != metadata.end(), source, " has no ", key, " in its metadata");
    return found->second;
  }

 private:
  using NamedTensor = std::pair<const std::string, StoredTensor>;
  static constexpr const char *version_key = "vrnn.format", *checksum_key = "vrnn.checksum";

  /// `read_prefix(size)` returns at least the first `size` bytes of the file, or all of a shorter one.
  template <class Json, class ReadPrefix>
  void decode(ReadPrefix read_prefix) {
    std::string_view bytes = read_prefix(8);
    require(bytes.size() >= 8, source, " is too short to be a safetensors file");
    std::uint64_t header_size = 0;
    std::memcpy(&header_size, bytes.data(), 8);
    require(header_size <= max_header_bytes, source,
            " is not a safetensors file, or its header is beyond the limit of 16 MiB");
    const size_t data_offset = 8 + header_size;
    bytes = read_prefix(data_offset);
    require(bytes.size() >= data_offset, source, " is cut short in its header");

    const std::string_view text = bytes.substr(8, header_size);
    detail::HeaderParser header(source);
    // The JSON library would skip a byte-order mark, and stop at a null byte.
    header.check(!text.starts_with("\xEF\xBB\xBF"), "it starts with a byte-order mark");
    header.check(!text.contains('\0'), "it contains a null byte");
    Json::sax_parse(text, &header);
    metadata = std::move(header.metadata);

    std::vector<std::pair<size_t, size_t>> ranges;
    ranges.reserve(header.entries.size());
    for (const auto& entry : header.entries) ranges.emplace_back(entry.offsets[0], entry.offsets[1]);
    std::ranges::sort(ranges);
    size_t data_size = 0;
    for (const auto& [begin, end] : ranges) {
      require(begin == std::exchange(data_size, end), source, " is damaged: its tensors overlap or leave a gap");
    }
    bytes = read_prefix(data_offset + data_size + 1).substr(data_offset);
    require(bytes.size() >= data_size, source, " is cut short: it has ", bytes.size(), " of its ", data_size,
            " bytes of tensors");
    require(bytes.size() == data_size, source, " is damaged: there are bytes after its last tensor");
    for (auto& [name, tensor, offsets] : header.entries) {
      tensor.bytes = bytes.substr(offsets[0], offsets[1] - offsets[0]);
      tensors.emplace(std::move(name), std::move(tensor));
    }

    if (!metadata.contains(version_key) && !metadata.contains(checksum_key)) return;  // another library's file
    require(note(version_key) == format_version, source, " has format version ", note(version_key),
            ", but this release reads ", format_version);
    require(note(checksum_key) == compute_checksum(metadata), source, " is damaged: its checksum does not match");
  }

  template <class Json>
  [[nodiscard]] std::string encode_header(const std::vector<const NamedTensor*>& ordered) const {
    Metadata saved_metadata = metadata;
    saved_metadata[version_key] = format_version;
    saved_metadata[checksum_key] = compute_checksum(saved_metadata);
    Json header;
    header[std::string(detail::metadata_key)] = saved_metadata;
    size_t offset = 0;
    for (const NamedTensor* entry : ordered) {
      const auto& [name, tensor] = *entry;
      require(name != detail::metadata_key, "a tensor cannot be named ", name);
      tensor.require_layout(name, tensor.bytes.size());
      header[name] = {{"dtype", tensor.dtype},
                      {"shape", std::vector<size_t>(tensor.shape.begin(), tensor.shape.end())},
                      {"data_offsets", {offset, offset + tensor.bytes.size()}}};
      offset += tensor.bytes.size();
    }
    std::string text;
    try {
      text = header.dump();
    } catch (const typename Json::exception& error) {
      fail("names and metadata must be UTF-8: ", error.what());
    }
    text.resize(detail::round_up(text.size(), 8), ' ');
    const std::uint64_t size = text.size();
    require(size <= max_header_bytes, "the names and metadata are beyond the limit of 16 MiB");
    return std::string(reinterpret_cast<const char*>(&size), 8) + text;
  }

  /// Covers the contents and not their offsets, so that it survives another library's rewriting of the file.
  [[nodiscard]] std::string compute_checksum(const Metadata& saved_metadata) const {
    Checksum sum;
    for (const auto& [key, value] : saved_metadata) {
      if (key != checksum_key) sum.add(key).add(value);
    }
    for (const auto& [name, tensor] : tensors) {
      sum.add(name).add(tensor.dtype);
      for (const size_t size : tensor.shape) sum.add(std::to_string(size));
      sum.add(tensor.bytes);
    }
    return sum.text();
  }
};

}  // namespace vrnn
