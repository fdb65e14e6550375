#include "api/last_error.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include <pinledger/error.hpp>

#include "base/text.hpp"

namespace pinledger::detail {
namespace {

// Not a thread_local string: a call can fail after the thread's destructors have run.
thread_local const char* last_message = "";

void remember(const char* message) noexcept {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t key;
  static bool have_key = false;
  pthread_once(&once, [] {
    have_key = pthread_key_create(&key, [](void* copy) {
                 last_message = "";
                 std::free(copy);
               }) == 0;
  });
  char* copy = have_key ? ::strdup(message) : nullptr;
  void* previous = have_key ? pthread_getspecific(key) : nullptr;
  if (copy == nullptr || pthread_setspecific(key, copy) != 0) {
    std::free(copy);
    last_message = "there is no memory left, even for this message";
    return;
  }
  last_message = copy;
  std::free(previous);
}

}  // namespace

const char* last_error() noexcept { return last_message; }

int status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    remember(error.what());
    return error.status();
  } catch (const std::bad_alloc&) {
    remember("there is no ordinary memory left for the pool's own records");
    return PINLEDGER_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    remember(error.what());
    return PINLEDGER_SYSTEM_ERROR;
  }
}

void refuse_null(const char* name) {
  throw Error(PINLEDGER_INVALID_ARGUMENT, concat("the argument '", name, "' is NULL"));
}

}  // namespace pinledger::detail
