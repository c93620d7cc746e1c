// A libFuzzer target for whatever reads a user's file. tests/fuzz/run builds it, and chooses the reader.
#include <vrnn/vrnn.hpp>

namespace {

using namespace vrnn;

struct Checkpoint {
  LanguageModel<VariationalDropout<GRU>> model{{.vocabulary = 2, .hidden = 1, .layers = 1}, Key()};
  Momentum optimiser{model, {}};
  LanguageModel<VariationalDropout<GRU>>::State state = model.start();
  size_t step = 0;

  void take_step() {
    const auto pass = Pass::train(Key(step++));
    const Tokens tokens = zeros<Token>({2, 1});
    optimiser.update(model, pass.backward(cross_entropy(model(pass, tokens, state), tokens)));
  }

  void fields(auto& visit) {
    visit("model", model);
    visit("optimiser", optimiser);
    visit("state", state);
    visit("step", step);
  }
};

void read_tensors(std::string_view bytes) {
  const auto file = Safetensors::parse(bytes);
  for (const auto& [name, tensor] : file.tensors) static_cast<void>(tensor.as<float>(name));
}

void read_checkpoint(std::string_view bytes) {
  const auto file = Safetensors::parse(bytes);
  Checkpoint checkpoint;
  load(file, checkpoint);
  checkpoint.take_step();
}

void read_words(std::string_view bytes) {
  const std::string text = clean_text(std::string(bytes));
  for (const TextUnit unit : {TextUnit::word, TextUnit::character}) {
    const Vocabulary vocabulary(text, {unit, bytes.size() % 2 * 5});
    const std::vector<Token> ids = vocabulary.encode(text);
    if (Vocabulary::from_listing(vocabulary.listing(), unit).decode(ids) != vocabulary.decode(ids)) std::abort();
  }
  static_cast<void>(Vocabulary::from_listing(text, TextUnit::character));
}

std::string setting(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

}  // namespace

/// Writes a first sample. Without its checksum, changes to it get past the header.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  Checkpoint checkpoint;
  checkpoint.take_step();
  const Path path = setting("SAMPLE");
  save(path, checkpoint);
  std::string bytes = read_file(path);
  for (size_t at = 0; (at = bytes.find("vrnn.", at)) != std::string::npos;) bytes[at] = 'w';
  write_file(path, setting("READER") == "text" ? "\uFEFFa 日本 <unk>\r\n\\s b\ta\n" : bytes);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto read = setting("READER") == "text"         ? read_words
                           : setting("READER") == "checkpoint" ? read_checkpoint
                                                               : read_tensors;
  try {
    read({data, size});
  } catch (const Error&) {
    return 0;  // a refusal is a right answer
  }
  return 0;
}
