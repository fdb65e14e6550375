#pragma once

#include "driver/context.hpp"

namespace pinledger::driver {

/// Waits for all work queued in `context`. Throws as PinScope does.
///
/// The documented way is cuCtxSynchronize, which ends any graph capture in the context with an
/// error. Unpinning a page waits too on most drivers, and harms no capture, but nothing promises
/// that. So the first call for a context tries it on a stream of our own, which takes about 15 ms.
/// It is used only if it waited there.
void wait_for_queued_work(ContextRef context);

}  // namespace pinledger::driver
