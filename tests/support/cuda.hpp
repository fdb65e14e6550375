// CUDA as a program would use it, on whichever driver is loaded: the stand-in or the real one.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "driver/api.hpp"
#include "test_driver/control.hpp"

namespace pinledger::test {

using driver::DeviceAddress;
using driver::Result;

#define PINLEDGER_PROGRAM_CALLS(X)                                              \
  X(cuDevicePrimaryCtxReset, (int))                                             \
  X(cuCtxSetCurrent, (driver::Context))                                         \
  X(cuLaunchHostFunc, (driver::Stream, void (*)(void*), void*))                 \
  X(cuMemcpyAsync, (DeviceAddress, DeviceAddress, std::size_t, driver::Stream)) \
  X(cuMemAlloc, (DeviceAddress*, std::size_t))                                  \
  X(cuMemFree, (DeviceAddress))                                                 \
  X(cuStreamBeginCapture, (driver::Stream, int))                                \
  X(cuStreamEndCapture, (driver::Stream, driver::Graph*))                       \
  X(cuGraphInstantiateWithFlags, (driver::Graph*, driver::Graph, driver::Id))   \
  X(cuGraphLaunch, (driver::Graph, driver::Stream))                             \
  X(cuGraphExecDestroy, (driver::Graph))

struct Cuda : driver::Api {
  PINLEDGER_PROGRAM_CALLS(PINLEDGER_DECLARE_CALL)
};

/// Throws if there is no driver.
const Cuda& cuda();
/// Throws unless the call succeeded.
void must(Result result);
/// 0 if there is no driver.
int gpu_count();
/// Null on the real driver.
test_driver::Control* stand_in();

/// As cudaSetDevice.
driver::Context select_gpu(int device);
/// Null if there is none.
driver::Context current_context();
bool has_context(int device);

driver::Stream legacy_stream();
driver::Stream per_thread_stream();

/// A non-blocking stream in the current context.
class OwnStream {
 public:
  OwnStream();
  ~OwnStream();
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;

  operator driver::Stream() const { return stream_; }  // NOLINT(google-explicit-constructor)
  void synchronize() const;
  /// Runs `function` as a host callback, and waits for it.
  void call_back(std::function<void()> function) const;

 private:
  driver::Stream stream_ = nullptr;
};

/// Stands for a kernel that runs until the test ends it.
class Kernel {
 public:
  explicit Kernel(driver::Stream stream);
  ~Kernel() { end(); }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  void end() const;

 private:
  std::uint32_t* flag_;
};

class DeviceMemory {
 public:
  explicit DeviceMemory(std::size_t bytes);
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  [[nodiscard]] Result try_copy_from(const void* host, driver::Stream stream) const;
  void copy_from(const void* host, driver::Stream stream) const {
    must(try_copy_from(host, stream));
  }
  /// Waits for `stream`, and tells whether every byte is `value`.
  [[nodiscard]] bool is_filled_with(char value, driver::Stream stream) const;

 private:
  DeviceAddress address_ = 0;
  std::size_t bytes_;
};

/// The instance of a graph of what `work` queues on `stream`, captured in global mode.
class CapturedGraph {
 public:
  CapturedGraph(driver::Stream stream, const std::function<void()>& work);
  ~CapturedGraph();
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;

  void launch(driver::Stream stream) const;

 private:
  driver::Graph instance_ = nullptr;
};

}  // namespace pinledger::test
