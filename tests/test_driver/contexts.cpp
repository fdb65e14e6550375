// Devices and their primary contexts.
#include <cstdio>

#include "test_driver/state.hpp"

namespace test_driver {
namespace {

bool exists(int device) { return device >= 0 && device < state().settings.gpus; }

CUctx_st& primary(int device) { return state().contexts.at(static_cast<std::size_t>(device)); }

Context& top() { return this_thread().contexts.at(this_thread().depth); }

void destroy(CUctx_st& context) {
  show_end_of(&context);
  drop_streams_of(&context);
  drop_memory_of(&context);
  context.id = 0;
}

TEST_DRIVER_CALL(cuInit, unsigned /*flags*/) { return exists(0) ? kSuccess : kNoDevice; }

TEST_DRIVER_CALL(cuDeviceGetCount, int* count) {
  *count = state().settings.gpus;
  return kSuccess;
}

TEST_DRIVER_CALL(cuDeviceGetAttribute, int* value, int attribute, int device) {
  if (!exists(device)) return kInvalidDevice;
  *value = 1;
  if (attribute == kAttributeHostRegister || attribute == kAttributeSameAddressForRegistered) {
    const Settings& settings = state().settings;
    const bool has_it = attribute == kAttributeHostRegister ? settings.registers
                                                            : settings.registers_at_same_address;
    *value = has_it ? 1 : 0;
    return kSuccess;
  }
  return attribute == kAttributeVirtualMemory ? kSuccess : kInvalidValue;
}

TEST_DRIVER_CALL(cuDeviceGetPCIBusId, char* text, int length, int device) {
  if (!exists(device)) return kInvalidDevice;
  return std::snprintf(text, static_cast<std::size_t>(length), "0000:%XB:00.0", device + 1) > 0
             ? kSuccess
             : kInvalidValue;
}

TEST_DRIVER_CALL(cuDevicePrimaryCtxRetain, Context* out, int device) {
  if (!exists(device)) return kInvalidDevice;
  CUctx_st& context = primary(device);
  context.device = device;
  if (context.id == 0) context.id = ++state().last_id;
  map_driver_files();
  ++context.retains;
  state().gpus_used.insert(device);
  *out = &context;
  return kSuccess;
}

TEST_DRIVER_CALL(cuDevicePrimaryCtxRelease, int device) {
  if (!exists(device)) return kInvalidDevice;
  if (primary(device).retains == 0) return kInvalidContext;
  if (--primary(device).retains == 0) destroy(primary(device));
  return kSuccess;
}

TEST_DRIVER_CALL(cuDevicePrimaryCtxReset, int device) {
  if (!exists(device)) return kInvalidDevice;
  destroy(primary(device));
  return kSuccess;
}

TEST_DRIVER_CALL(cuDevicePrimaryCtxGetState, int device, unsigned* flags, int* active) {
  if (!exists(device)) return kInvalidDevice;
  *flags = 0;
  *active = primary(device).id != 0 ? 1 : 0;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxCreate, Context* out, unsigned /*flags*/, int device) {
  if (!exists(device)) return kInvalidDevice;
  *out = &state().created_contexts.emplace_back(CUctx_st{device, ++state().last_id});
  ++this_thread().depth;
  top() = *out;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxDestroy, Context context) {
  destroy(*context);
  if (top() == context) --this_thread().depth;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxGetCurrent, Context* out) {
  *out = top();
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxSetCurrent, Context context) {
  std::size_t& depth = this_thread().depth;
  if (context == nullptr && depth > 0) --depth;
  if (context == nullptr) return kSuccess;
  if (depth == 0) ++depth;
  top() = context;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxPushCurrent, Context context) {
  if (context == nullptr) return kInvalidValue;
  ++this_thread().depth;
  top() = context;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxPopCurrent, Context* out) {
  if (this_thread().depth == 0) return kInvalidContext;
  *out = top();
  --this_thread().depth;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxGetDevice, int* device) {
  if (top() == nullptr) return kInvalidContext;
  *device = top()->device;
  return kSuccess;
}

TEST_DRIVER_CALL(cuCtxGetId, Context context, Id* id) {
  if (context == nullptr) context = top();
  if (context == nullptr) return kInvalidContext;
  *id = context->id;
  return context->id != 0 ? kSuccess : kContextDestroyed;
}

}  // namespace

Context current_context(Result& result) {
  Context context = top();
  if (context != nullptr && context->id != 0) return context;
  result = context == nullptr ? kInvalidContext : kContextDestroyed;
  return nullptr;
}

}  // namespace test_driver
