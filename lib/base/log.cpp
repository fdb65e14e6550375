#include "base/log.hpp"

#include <unistd.h>

#include <atomic>
#include <utility>

#include "base/text.hpp"

namespace pinledger {
namespace {

// Sinks are never freed, so that warning takes no lock and works in a forked child.
struct Sink {
  std::function<void(std::string_view)> write;
  const Sink* replaced = nullptr;
};

constinit std::atomic<const Sink*> current_sink{nullptr};

}  // namespace

void set_log_sink(std::function<void(std::string_view)> sink) {
  auto* fresh = new Sink{std::move(sink), current_sink.load()};
  while (!current_sink.compare_exchange_weak(fresh->replaced, fresh)) {
  }
}

void warn(std::string_view message) noexcept {
  try {
    std::string line = concat("pinledger: ", message);
    if (const Sink* sink = current_sink.load(); sink != nullptr && sink->write) {
      sink->write(line);
      return;
    }
    line += '\n';
    // One write, so that the lines of several ranks don't mix.
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
  } catch (...) {
    // There is nowhere left to report to.
  }
}

}  // namespace pinledger
