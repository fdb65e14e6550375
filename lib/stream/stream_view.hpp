#pragma once

#include <optional>

#include "driver/context.hpp"

namespace pinledger::stream {

/// A stream, with what is needed to find it again. What could not be learned is zero.
struct StreamRef {
  driver::Stream handle = nullptr;
  driver::ContextRef context;
  driver::Id id = 0;

  /// The meaning of such a handle depends on the current context.
  [[nodiscard]] bool is_default() const {
    return reinterpret_cast<std::uintptr_t>(handle) <= driver::kPerThreadStream;
  }
};

struct StreamView {
  enum class State {
    idle,          ///< no work can be on it, since there is no context
    recordable,    ///< an event can be recorded on it now
    capturing,     ///< an event would become part of a graph
    unrecordable,  ///< in a host callback, at exit, or held up by a capture
  };

  State state = State::unrecordable;
  StreamRef stream;
};

/// Harms no capture. On a thread with no context, a default stream is taken to be that of `owner`.
/// Throws Error(DRIVER_ERROR).
StreamView inspect(const driver::Api& calls, driver::Stream stream, driver::ContextRef owner);

/// Empty if the thread has none, or the driver won't say. Throws Error(DRIVER_ERROR).
driver::ContextRef current_context(const driver::Api& calls);

/// The legacy default stream, which is ordered after every thread's own default stream.
driver::Stream legacy_stream();

/// Makes the context of a default stream current, if it is not.
class StreamScope {
 public:
  StreamScope(const driver::Api& calls, const StreamRef& stream);

 private:
  std::optional<driver::CurrentContext> current_;
};

}  // namespace pinledger::stream
