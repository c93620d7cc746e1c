#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <ctime>

#include <thread>

#include "support/support.hpp"

using namespace test;

namespace {

std::string with_header(const std::string& header, size_t data_bytes = 0) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + std::string(data_bytes, '\0');
}

// The errno that the next flock, or fsync of a directory, fails with. 0 lets it succeed.
std::atomic<int> next_flock_error = 0, next_directory_sync_error = 0;
std::atomic<ino_t> synced_directory_inode = 0;

}  // namespace

// These two override the C library's functions, to inject errors.
extern "C" int flock(int descriptor, int operation) noexcept {
  if (const int error = next_flock_error.exchange(0); error != 0) {
    errno = error;
    return -1;
  }
  return static_cast<int>(syscall(SYS_flock, descriptor, operation));
}

extern "C" int fsync(int descriptor) {
  if (struct stat status = {}; fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
    synced_directory_inode = status.st_ino;
    if (const int error = next_directory_sync_error.exchange(0); error != 0) {
      errno = error;
      return -1;
    }
  }
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

TEST_CASE("every cell survives saving, with its rates") {
  const TemporaryDirectory directory;
  for_every_cell([&]<class Cell>(Cell) {
    const double state_probability = std::same_as<Cell, Leaky> ? 0 : 0.2;
    const auto original = layer_of<VariationalDropout<Cell>>(
        5, {.dropout = {0.1, state_probability, 0.3, true}, .learn_initial_state = true});
    auto loaded = layer_of<VariationalDropout<Cell>>(5, {.learn_initial_state = true});
    randomise(loaded, 9);
    save(directory / "model", original, {.prefix = "a."});
    load(directory / "model", loaded, "a.");
    CHECK(distance(loaded(Pass::sample(Key()), random({3, 2, 5})), original(Pass::sample(Key()), random({3, 2, 5}))) ==
          0);
  });
}

TEST_CASE("PyTorch's cells load, and are saved under the same names") {
  const TemporaryDirectory directory;
  const auto check = [&]<class Cell>(Cell, const std::string& name) {
    Recurrent<Cell, double> layer({4, 5}, Key());
    load(torch_cases(), layer, name + ".weights.");
    auto state = layer.start();
    CHECK(distance(layer.step(Pass::eval(), torch(name + ".x"), state).value(), torch(name + ".y")) < 1e-12);
    save(directory / "cell", layer, {.prefix = name + ".weights.", .as_cell = true});
    const Safetensors saved = Safetensors::read(directory / "cell");
    CHECK(saved.tensors.size() == 4);
    for (const auto& [key, tensor] : saved.tensors) CHECK(tensor.shape == torch_cases().at(key).shape);
  };
  check(LSTM{}, "lstm_cell");
  check(GRU{}, "gru_cell");
  check(RNN{}, "rnn_cell");
}

TEST_CASE("F16 and BF16 are read exactly") {
  CHECK(torch("ops.half") == torch("ops.half_exact"));
  CHECK(torch("ops.brain") == torch("ops.brain_exact"));
  CHECK_REFUSED(torch("ops.ids"), "has type I64");
}

TEST_CASE("loading is strict, and changes nothing unless it all fits") {
  const TemporaryDirectory directory;
  using Model = Stack<Recurrent<LSTM, double>>;
  save(directory / "three", Model(3, {4, 5}, Key(1)));
  const auto refusal = [&](Model model) {
    const Model before = model;
    const std::string message = error_of([&] { load(directory / "three", model); });
    return same_weights(model, before) ? message : "the model changed";
  };
  CHECK(refusal(Model(1, {4, 5}, Key())).contains("weight_hh_l1 is not used"));
  CHECK(refusal(Model(1, {4, 5}, Key())).contains("bias_ih_l2 is not used"));
  CHECK(refusal(Model(4, {4, 5}, Key())).contains("weight_ih_l3 is missing"));
  CHECK(refusal(Model(3, {6, 5}, Key())).contains("weight_ih_l0 has shape [20, 4], but must have [20, 6]"));
}

TEST_CASE("a file that is cut short, or has any bit changed, is refused or unharmed") {
  const TemporaryDirectory directory;
  const auto original = layer_of<VariationalDropout<GRU>>(2, {.dropout = {0.1, 0.2, 0.3}});
  save(directory / "model", original);
  const std::string bytes = read_file(directory / "model");
  size_t silent_changes = 0, accepted_starts = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] = static_cast<char>(damaged[i] ^ (1 << i % 8));
    auto loaded = original;
    error_of([&] { load(Safetensors::parse(damaged), loaded); });
    silent_changes += same_weights(loaded, original) && loaded.dropout.state == 0.2 ? 0U : 1U;
    error_of([&] { Safetensors::parse(std::string_view(bytes).substr(0, i)), ++accepted_starts; });
  }
  CHECK(silent_changes == 0);
  CHECK(accepted_starts == 0);
}

TEST_CASE("malformed files are refused with their cause") {
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return R"({"w":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}";
  };
  CHECK(Safetensors::parse(with_header(tensor("[2]", "[0,8]"), 8)).tensors.size() == 1);
  CHECK_REFUSED(Safetensors::parse("not a model at all"), "not a safetensors file");
  CHECK_REFUSED(Safetensors::parse(with_header("[1]")), "not a JSON object");
  CHECK_REFUSED(Safetensors::parse(with_header(R"({"w":{"extra":)" + std::string(100'000, '['))), "nested too deeply");
  CHECK_REFUSED(Safetensors::parse(with_header(tensor("[3]", "[0,8]"), 8)), "does not fit its shape");
  CHECK_REFUSED(Safetensors::parse(with_header(tensor("[-2]", "[0,8]"), 8)), "bad shape");
  CHECK_REFUSED(Safetensors::parse(with_header(tensor("[4294967296,4294967296]", "[0,0]"))), "beyond the limit");
  CHECK_REFUSED(Safetensors::parse(with_header(tensor("[2]", "[4,12]"), 12)), "leave a gap");
  CHECK_REFUSED(Safetensors::parse(with_header(tensor("[2]", "[0,8]"), 9)), "bytes after");
  CHECK_REFUSED(Safetensors::parse(with_header(R"({"__metadata__":{"vrnn.format":"2"}})")), "format version 2");
  CHECK_REFUSED(Safetensors::read("/no/such/file"), "cannot read /no/such/file: No such file");
}

TEST_CASE("a failed write leaves the old file") {
  const TemporaryDirectory directory;
  write_file(directory / "file", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{2, before.rlim_max};
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string message = error_of([&] { write_file(directory / "file", "new"); });
  setrlimit(RLIMIT_FSIZE, &before);
  CHECK(message.ends_with("File too large"));
  CHECK(read_file(directory / "file") == "old");
  CHECK(!exists(directory / "file.partial"));
}

TEST_CASE("writing keeps a file's links and permissions, and replaces nothing but a plain file") {
  namespace fs = std::filesystem;
  const TemporaryDirectory directory;
  constexpr fs::perms only_mine = fs::perms::owner_read | fs::perms::owner_write;
  write_file(directory / "file", "old");
  write_file(directory / "file.partial", "left by a crash");
  fs::permissions(directory / "file", only_mine);
  fs::create_symlink("file", directory / "link");
  write_file(directory / "link", "new");
  CHECK(read_file(directory / "file") == "new");
  CHECK(fs::status(directory / "file").permissions() == only_mine);
  REQUIRE(mkfifo((directory / "pipe").c_str(), 0600) == 0);
  CHECK_REFUSED(write_file(directory / "pipe", "new"), "not a plain file");
}

TEST_CASE("writers of one file take turns") {
  const TemporaryDirectory directory;
  std::atomic<size_t> faults = 0;
  const auto write_and_read = [&](char letter) {
    for (size_t turn = 0; turn < 10; ++turn) {
      faults += error_of([&] { write_file(directory / "file", std::string(100'000, letter)); }).starts_with("cannot");
      const std::string seen = read_file(directory / "file");
      faults += seen != std::string(100'000, seen[0]);
    }
  };
  {
    const std::jthread one(write_and_read, 'a'), two(write_and_read, 'b'), three(write_and_read, 'c');
  }
  CHECK(faults == 0);
}

TEST_CASE("headers that the safetensors format forbids are refused") {
  const auto parse = [](const std::string& header) { return Safetensors::parse(with_header(header, 4)); };
  const auto make_entry = [](const std::string& dtype, const std::string& extra = "") {
    return R"("w":{"dtype":")" + dtype + R"(","shape":[1],"data_offsets":[0,4])" + extra + "}";
  };
  const std::string entry = make_entry("F32");
  CHECK(parse("{" + entry + R"(,"__metadata__":null})").get("w")(0) == 0);
  CHECK(parse("{" + make_entry("I32", R"(,"extra":{"shape":[-1]})") + "}").at("w").shape == Shape{1});
  CHECK_REFUSED(parse("{" + entry + "," + entry + "}"), "duplicate key w");
  CHECK_REFUSED(parse("{" + make_entry("F32", R"(,"dtype":"I32")") + "}"), "duplicate key dtype");
  CHECK_REFUSED(parse("{" + entry + R"(,"__metadata__":{"a":"1","\u0061":"2"}})"), "duplicate key a");
  CHECK_REFUSED(parse("{" + entry + R"(,"__metadata__":{"a":1}})"), "a is not a string");
  CHECK_REFUSED(parse("\uFEFF{" + entry + "}"), "byte-order mark");
  CHECK_REFUSED(parse("{" + entry + "}" + '\0' + "x"), "null byte");
  CHECK_REFUSED(parse("{" + make_entry("F33") + "}"), "unknown dtype F33");
  CHECK_REFUSED(parse("{" + make_entry("U8") + "}"), "does not fit its shape");
  CHECK_REFUSED(parse(R"({"w":{"dtype":"F32","data_offsets":[0,4]}})"), "w has no shape");
  CHECK_REFUSED(parse(R"({"w":{"dtype":"F32","shape":[[1]],"data_offsets":[0,4]}})"), "bad shape");
  CHECK_REFUSED(parse(R"({"w":[]})"), "w is not a JSON object");
}

TEST_CASE("reading and loading take linear time in the tensor count") {
  const TemporaryDirectory directory;
  const auto measure_cpu_time = [&](size_t count) {
    std::vector model(count, Parameter<float>(zeros({1})));
    save(directory / "model", model);
    const std::clock_t start = std::clock();
    load(directory / "model", model);
    return static_cast<double>(std::clock() - start);
  };
  // 16 times the tensors: the ratio is 16 if linear, and 256 if quadratic.
  CHECK(measure_cpu_time(32'000) < 64 * measure_cpu_time(2'000));
}

TEST_CASE("every saved tensor is aligned to its element size") {
  const TemporaryDirectory directory;
  save(directory / "model", std::tuple(zeros({3}), full<Token>({1}, 7), zeros({1}), zeros<double>({1})));
  const std::string bytes = read_file(directory / "model");
  const Safetensors file = Safetensors::parse(bytes);
  CHECK((file.at("1").bytes.data() - bytes.data()) % 8 == 0);
  CHECK((file.at("3").bytes.data() - bytes.data()) % 8 == 0);
  CHECK(file.get<Token>("1")(0) == 7);
}

TEST_CASE("writing through dangling symbolic links creates their target") {
  const TemporaryDirectory directory;
  std::filesystem::create_symlink("inner", directory / "outer");
  std::filesystem::create_symlink("target", directory / "inner");
  write_file(directory / "outer", "new");
  CHECK(is_symlink(directory / "outer"));
  CHECK(read_file(directory / "target") == "new");
  std::filesystem::create_symlink("loop", directory / "loop");
  CHECK_REFUSED(write_file(directory / "loop", "new"), "too many levels of symbolic links");
}

TEST_CASE("writing syncs the directory, and reports a failed lock or sync") {
  const TemporaryDirectory directory;
  next_flock_error = EINTR;
  write_file(directory / "file", "old");
  struct stat status = {};
  REQUIRE(stat((directory / ".").c_str(), &status) == 0);
  CHECK(synced_directory_inode == status.st_ino);

  next_flock_error = ENOLCK;
  CHECK_REFUSED(write_file(directory / "file", "new"), "flock failed: No locks available");
  CHECK(read_file(directory / "file") == "old");
  next_directory_sync_error = EIO;
  CHECK_REFUSED(write_file(directory / "file", "new"), "cannot sync the directory");
}
