#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "vrnn/core/arithmetic.hpp"
#include "vrnn/core/error.hpp"

namespace vrnn {

using Path = std::filesystem::path;

namespace detail {

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

inline std::string last_system_error() { return std::generic_category().message(errno); }

/// Reads a file or a pipe piece by piece, so that a bad one can be refused early.
class Reader {
 public:
  explicit Reader(const Path& path) : path_(path), file_(std::fopen(path.c_str(), "rb")) {
    if (!file_) fail("cannot read ", path.string(), ": ", last_system_error());
  }

  /// Appends up to `count` bytes. Memory grows only as they arrive.
  void append(std::string& bytes, size_t count) {
    std::error_code not_a_plain_file;
    const auto size = std::filesystem::file_size(path_, not_a_plain_file);
    if (!not_a_plain_file) bytes.reserve(std::min<size_t>(size + 1, bytes.size() + count));
    while (count > 0 && std::feof(file_.get()) == 0) {
      const size_t before = bytes.size(), room = bytes.capacity() - before;
      bytes.resize(before + std::min(count, room > 0 ? room : before + 4096));
      const size_t got = std::fread(bytes.data() + before, 1, bytes.size() - before, file_.get());
      if (std::ferror(file_.get()) != 0) fail("cannot read ", path_.string(), ": ", last_system_error());
      bytes.resize(before + got);
      count -= got;
    }
  }

 private:
  Path path_;
  File file_;
};

/// Opens `path` for appending, under an exclusive lock. Blocks while another writer holds the lock.
inline File open_locked(const Path& path, const Path& destination) {
  while (true) {
    File file{std::fopen(path.c_str(), "abe")};
    if (!file) fail("cannot write ", destination.string(), ": ", last_system_error());
    while (flock(fileno(file.get()), LOCK_EX) != 0) {
      if (errno != EINTR) fail("cannot write ", destination.string(), ": flock failed: ", last_system_error());
    }
    // The previous holder of the lock may have renamed the file.
    struct stat opened = {}, named = {};
    if (fstat(fileno(file.get()), &opened) != 0) fail("cannot write ", destination.string(), ": ", last_system_error());
    if (stat(path.c_str(), &named) == 0 && named.st_ino == opened.st_ino) return file;
  }
}

/// Follows symbolic links to a path that need not exist.
inline Path resolve_symlinks(const Path& path) {
  constexpr int max_link_count = 40;
  Path target = path;
  for (int count = 0; count <= max_link_count; ++count) {
    std::error_code not_a_symlink;
    const Path next = std::filesystem::read_symlink(target, not_a_symlink);
    if (not_a_symlink) return target;
    target = target.parent_path() / next;
  }
  fail("cannot write ", path.string(), ": too many levels of symbolic links");
}

/// Makes a rename to `path` survive a power failure.
inline void sync_parent_directory(const Path& path) {
  const Path directory = path.has_parent_path() ? path.parent_path() : ".";
  const File handle{std::fopen(directory.c_str(), "re")};
  if (handle && fsync(fileno(handle.get())) == 0) return;
  // No call can sync a directory that is not readable, or is on a file system without directory sync.
  if (errno == EACCES || errno == EINVAL) return;
  fail("cannot sync the directory of ", path.string(), ": ", last_system_error());
}

}  // namespace detail

/// The whole of a file, which may have at most `limit` bytes.
inline std::string read_file(const Path& path, size_t limit = size_t{1} << 30) {
  std::error_code not_a_plain_file;
  const bool too_large = std::filesystem::file_size(path, not_a_plain_file) > limit && !not_a_plain_file;
  std::string bytes;
  if (!too_large) detail::Reader(path).append(bytes, limit + 1);
  require(!too_large && bytes.size() <= limit, path.string(), " is larger than the limit of ", limit, " bytes");
  return bytes;
}

/// Replaces a file atomically and durably with the concatenation of `buffers`. It keeps the file's permissions, and
/// writes through symbolic links. Throws an Error if `path` is not a regular file, or a system call fails.
inline void write_file(const Path& path, std::span<const std::string_view> buffers) {
  namespace fs = std::filesystem;
  std::error_code ignored;  // opening the file reports the same error
  const fs::file_status old = fs::status(path, ignored);
  require(!exists(old) || is_regular_file(old), "cannot write ", path.string(), ": it is not a plain file");
  const Path target = detail::resolve_symlinks(path), partial = target.string() + ".partial";
  const detail::File file = detail::open_locked(partial, path);
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    const std::string cause = detail::last_system_error();
    fs::remove(partial, ignored);
    fail("cannot write ", path.string(), ": ", cause);
  };
  check(ftruncate(fileno(file.get()), 0) == 0);
  if (exists(old)) fs::permissions(partial, old.permissions() | fs::perms::owner_write, ignored);
  for (const std::string_view buffer : buffers) {
    check(buffer.empty() || std::fwrite(buffer.data(), 1, buffer.size(), file.get()) == buffer.size());
  }
  check(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0);
  check(std::rename(partial.c_str(), target.c_str()) == 0);
  detail::sync_parent_directory(target);
}

inline void write_file(const Path& path, std::string_view bytes) { write_file(path, std::span(&bytes, 1)); }

}  // namespace vrnn
