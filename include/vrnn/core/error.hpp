#pragma once

#include <sstream>
#include <stdexcept>

namespace vrnn {

/// Everything that the library refuses: a bad argument, shape or file. The message names the cause.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace detail {

/// A value to print in a message. Its type is erased, so that each call site compiles to little code.
class MessagePart {
 public:
  template <class Value>
  MessagePart(const Value& value)
      : value_(static_cast<const void*>(&value)),
        print_([](std::ostream& out, const void* part) { out << *static_cast<const Value*>(part); }) {}

  void print(std::ostream& out) const { print_(out, value_); }

 private:
  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_error(std::initializer_list<MessagePart> parts) {
  std::ostringstream message;
  for (const MessagePart& part : parts) part.print(message);
  throw Error(message.str());
}

}  // namespace detail

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  detail::throw_error({parts...});
}

/// Throws an Error made of `parts` unless `condition` holds, in release builds too.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail<std::decay_t<const Parts&>...>(parts...);
}

}  // namespace vrnn
