#include "stream/stream_view.hpp"

#include "base/range.hpp"
#include "os/exit.hpp"

namespace pinledger::stream {
namespace {

using State = StreamView::State;

/// False where the driver won't answer just now.
bool answered(driver::Result result, const char* call) {
  if (result == driver::kSuccess) [[likely]]
    return true;
  if (result == driver::kNotPermitted || result == driver::kCaptureImplicit ||
      result == driver::kDeinitialized) {
    return false;
  }
  driver::fail(result, call);
}

/// On drivers 560 to 575, only the newer call takes a green context's stream. It gives the primary
/// context, whose events can be recorded on that stream.
driver::Result get_context(const driver::Api& calls, driver::Stream stream, driver::Context& out) {
  void* green = nullptr;
  return calls.cuStreamGetCtx_v2 != nullptr ? calls.cuStreamGetCtx_v2(stream, &out, &green)
                                            : calls.cuStreamGetCtx(stream, &out);
}

/// A default stream's context must be current, and in `stream`.
StreamView inspect_in_place(const driver::Api& calls, StreamRef stream) {
  // This comes first, since most other questions about a capturing stream end its capture.
  int capture = driver::kNotCapturing;
  if (!answered(calls.cuStreamIsCapturing(stream.handle, &capture), "cuStreamIsCapturing") ||
      capture != driver::kNotCapturing) {
    return {capture == driver::kCapturing ? State::capturing : State::unrecordable, stream};
  }
  if (!answered(calls.cuStreamGetId(stream.handle, &stream.id), "cuStreamGetId")) {
    return {State::unrecordable, stream};
  }
  if (!stream.is_default()) {
    driver::ContextRef context;
    if (!answered(get_context(calls, stream.handle, context.handle), "cuStreamGetCtx") ||
        !answered(calls.cuCtxGetId(context.handle, &context.id), "cuCtxGetId")) {
      return {State::unrecordable, stream};
    }
    stream.context = context;
  }
  return {State::recordable, stream};
}

}  // namespace

driver::Stream legacy_stream() {
  return static_cast<driver::Stream>(pointer_to(driver::kLegacyStream));
}

driver::ContextRef current_context(const driver::Api& calls) {
  if (os::exiting()) return {};
  driver::ContextRef context;
  driver::Result result = calls.cuCtxGetCurrent(&context.handle);
  if (result == driver::kNotInitialized || !answered(result, "cuCtxGetCurrent") ||
      context.handle == nullptr) {
    return {};
  }
  result = calls.cuCtxGetId(context.handle, &context.id);
  if (result == driver::kContextDestroyed || !answered(result, "cuCtxGetId")) return {};
  return context;
}

StreamScope::StreamScope(const driver::Api& calls, const StreamRef& stream) {
  if (!stream.is_default()) return;
  driver::Context current = nullptr;
  calls.cuCtxGetCurrent(&current);
  if (current != stream.context.handle) current_.emplace(calls, stream.context.handle);
}

StreamView inspect(const driver::Api& calls, driver::Stream stream, driver::ContextRef owner) {
  StreamRef ref{.handle = stream, .context = {}};
  if (os::exiting()) return {State::unrecordable, ref};
  if (!ref.is_default()) return inspect_in_place(calls, ref);

  driver::ContextRef context;
  driver::Result result = calls.cuCtxGetCurrent(&context.handle);
  if (result == driver::kNotInitialized) return {State::idle, ref};
  if (!answered(result, "cuCtxGetCurrent")) return {State::unrecordable, ref};
  if (context.handle == nullptr) {
    if (owner.handle == nullptr) return {State::idle, ref};
    context.handle = owner.handle;
    ref.handle = legacy_stream();
  }
  result = calls.cuCtxGetId(context.handle, &context.id);
  if (result == driver::kContextDestroyed) return {State::idle, ref};
  if (!answered(result, "cuCtxGetId")) return {State::unrecordable, ref};
  ref.context = context;
  const StreamScope scope(calls, ref);
  return inspect_in_place(calls, ref);
}

}  // namespace pinledger::stream
