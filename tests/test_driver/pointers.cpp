// What the driver says about a pointer.
#include <cstring>

#include "base/range.hpp"
#include "test_driver/state.hpp"

namespace test_driver {
namespace {

constexpr int kPointerContext = 1;
constexpr int kPointerMemoryType = 2;
constexpr int kPointerDeviceAddress = 3;
constexpr unsigned kMapped = 2;

template <class T>
Result put(void* out, T value) {
  std::memcpy(out, &value, sizeof value);  // NOLINT(bugprone-sizeof-expression)
  return kSuccess;
}

/// Memory that it does not know has zeros.
Result describe_pointer(void* out, int attribute, DeviceAddress address) {
  const auto* found = find_pin(address);
  const Pin pin = found != nullptr ? found->second : Pin{};
  switch (attribute) {
    case kPointerContext:
      return put(out, pin.context);
    case kPointerMemoryType:
      return put(out, found != nullptr ? 1 : 0);
    case kPointerDeviceAddress:
      return put(out, found != nullptr ? address : 0);
    case kPointerHostAddress:
      return put(out, address);
    case kPointerBufferId:
      return put(out, pin.id);
    case kPointerDevice:
      return put(out, pin.context != nullptr ? pin.context->device : -2);
    case kPointerRangeStart:
      return put(out, found != nullptr ? found->first : 0);
    case kPointerRangeSize:
      return put(out, pin.asked_bytes);
    default:
      return kInvalidValue;
  }
}

TEST_DRIVER_CALL(cuPointerGetAttribute, void* out, int attribute, DeviceAddress address) {
  return find_pin(address) != nullptr ? describe_pointer(out, attribute, address) : kInvalidValue;
}

TEST_DRIVER_CALL(cuPointerGetAttributes, unsigned count, int* attributes, void** out,
                 DeviceAddress address) {
  for (unsigned index = 0; index < count; ++index) {
    if (const Result result = describe_pointer(out[index], attributes[index], address)) {
      return result;
    }
  }
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemGetAddressRange, DeviceAddress* begin, std::size_t* bytes,
                 DeviceAddress address) {
  constexpr Result kNotFound = 500;
  const auto* found = find_pin(address);
  if (found == nullptr) return kNotFound;
  if (begin != nullptr) *begin = found->first;
  if (bytes != nullptr) *bytes = found->second.asked_bytes;
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemHostGetFlags, unsigned* out, void* pointer) {
  const auto* found = find_pin(pinledger::address_of(pointer));
  return found != nullptr ? put(out, found->second.flags | kMapped) : kInvalidValue;
}

TEST_DRIVER_CALL(cuMemHostGetDevicePointer, DeviceAddress* out, void* pointer, unsigned /*flags*/) {
  return cuPointerGetAttribute(lock, out, kPointerDeviceAddress, pinledger::address_of(pointer));
}

}  // namespace
}  // namespace test_driver
