#include "watch/python.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <array>
#include <atomic>

#include <pinledger/pinledger.h>

#include "base/made_once.hpp"
#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::watch {
namespace {

constexpr std::size_t kMostLines = profile::kMostFrames / 2;

template <class Function>
Function* find_symbol(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

struct Interpreter {
  int (*is_initialized)() = find_symbol<int()>("Py_IsInitialized");
  void* (*this_thread)() = find_symbol<void*()>("PyGILState_GetThisThreadState");
  /// What faulthandler calls from a signal handler. Python 3.13 and 3.14 export neither name.
  void (*dump)(int, void*) = find_dump();

  static auto find_dump() -> void (*)(int, void*) {
    auto* found = find_symbol<void(int, void*)>("_Py_DumpTraceback");
    return found != nullptr ? found : find_symbol<void(int, void*)>("PyUnstable_DumpTraceback");
  }
};

const Interpreter& interpreter() { return made_once<Interpreter>(); }

/// The Python package reads frames with no system call. Empty unless it has been imported.
profile::Stack lines_from_package() {
  using Read = decltype(pinledger_read_stack_source);
  static constinit std::atomic<Read*> read{nullptr};
  if (read == nullptr) {
    void* library = ::dlopen("libpinledger.so.0", RTLD_NOW | RTLD_NOLOAD);
    void* found = library != nullptr ? ::dlsym(library, "pinledger_read_stack_source") : nullptr;
    if (found == nullptr) return {};
    read = reinterpret_cast<Read*>(found);
  }
  std::array<pinledger_frame, kMostLines> frames{};
  profile::Stack lines;
  for (const pinledger_frame& frame :
       std::span(frames).first(read.load()(frames.data(), kMostLines))) {
    lines.push_back({frame.file != nullptr ? frame.file : "",
                     frame.function != nullptr ? frame.function : "", frame.line, true});
  }
  return lines;
}

profile::Stack lines_from_dump(void* thread) {
  constexpr std::size_t kLongestLine = 1100;  // it cuts a file and a function to 500 characters
  const os::File file(::memfd_create("traceback", MFD_CLOEXEC));
  if (!file) return {};
  interpreter().dump(file.descriptor(), thread);
  const auto status = file.status();
  std::string text(status ? std::min(status->bytes, kMostLines * kLongestLine) : 0, '\0');
  return file.read_at(0, text.data(), text.size()) ? parse_traceback(text) : profile::Stack();
}

constinit std::atomic<void (*)()> task_at_end{nullptr};

// From here on the GIL is held. All of these calls are in Python's stable ABI.

void* run_task_at_end(void* /*self*/, void* /*arguments*/) {
  task_at_end.load()();
  return find_symbol<void*(const char*, ...)>("Py_BuildValue")("");
}

int register_task_at_end(void* /*argument*/) {
  constexpr int kTakesNoArguments = 4;
  static struct {
    const char* name = "end_of_work";
    void* (*function)(void*, void*) = run_task_at_end;
    int flags = kTakesNoArguments;
    const char* help = nullptr;
  } method;
  auto* import = find_symbol<void*(const char*)>("PyImport_ImportModule");
  auto* drop = find_symbol<void(void*)>("Py_DecRef");
  auto* clear_error = find_symbol<void()>("PyErr_Clear");
  void* module = import("atexit");
  void* function =
      find_symbol<void*(void*, void*, void*)>("PyCFunction_NewEx")(&method, nullptr, nullptr);
  if (module != nullptr && function != nullptr) {
    drop(find_symbol<void*(void*, const char*, const char*, ...)>("PyObject_CallMethod")(
        module, "register", "O", function));
  }
  drop(function);
  drop(module);
  clear_error();
  // Then the package is the only way to the lines.
  if (interpreter().dump == nullptr) drop(import("pinledger"));
  clear_error();
  return 0;
}

}  // namespace

bool has_python() {
  const Interpreter& python = interpreter();
  return python.this_thread != nullptr && python.is_initialized != nullptr &&
         python.is_initialized() != 0;
}

profile::Stack python_lines() {
  void* thread = has_python() ? interpreter().this_thread() : nullptr;
  if (thread == nullptr) return {};
  profile::Stack lines = lines_from_package();
  return lines.empty() && interpreter().dump != nullptr ? lines_from_dump(thread) : lines;
}

std::string text_of_lines(const profile::Stack& stack) {
  std::string text;
  for (const profile::Frame& frame : stack) {
    if (frame.interpreted) text.append(frame.file).append(concat(":", frame.spot, "\n"));
  }
  return text;
}

profile::Stack parse_traceback(std::string_view text) {
  constexpr std::string_view kBeforeFile = "  File \"";
  constexpr std::string_view kBeforeLine = "\", line ";
  constexpr std::string_view kBeforeFunction = " in ";
  profile::Stack lines;
  while (lines.size() < kMostLines && text.find('\n') != std::string_view::npos) {
    std::string_view rest = take_until(text, '\n');
    if (!rest.starts_with(kBeforeFile)) continue;
    rest.remove_prefix(kBeforeFile.size());
    const std::size_t end_of_file = rest.rfind(kBeforeLine);
    if (end_of_file == std::string_view::npos) continue;
    const std::string_view file = rest.substr(0, end_of_file);
    rest.remove_prefix(end_of_file + kBeforeLine.size());
    const std::size_t end_of_line = rest.find(kBeforeFunction);
    if (end_of_line == std::string_view::npos) continue;
    lines.push_back({std::string(file),
                     std::string(rest.substr(end_of_line + kBeforeFunction.size())),
                     parse_number(rest.substr(0, end_of_line)).value_or(0), true});
  }
  return lines;
}

void call_at_end_of_python(void (*task)()) {
  if (!has_python()) return;
  task_at_end = task;
  // The one call that needs no GIL. The main thread runs the function soon afterwards.
  if (auto* add = find_symbol<int(int (*)(void*), void*)>("Py_AddPendingCall")) {
    add(register_task_at_end, nullptr);
  }
}

}  // namespace pinledger::watch
