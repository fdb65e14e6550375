// pinledger._native: the drop-in pool's calls. Each releases the GIL, since it may wait for a lock.
#include <Python.h>

#include <array>
#include <bit>
#include <cstring>

#include <pinledger/leak_check.hpp>

#include "block.hpp"
#include "errors.hpp"
#include "frames.h"
#include "region.hpp"

namespace pinledger::python {
namespace {

constexpr const char* kLeakCheckName = "pinledger.LeakCheck";
constexpr const char* kPinName = "pinledger.Pin";

PyObject* none_if(bool succeeded) { return succeeded ? Py_NewRef(Py_None) : nullptr; }

PyObject* text_of(std::string_view text) {
  return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
}

template <class Items, class Convert>
PyObject* list_of(const Items& items, Convert convert) {
  PyObject* list = PyList_New(0);
  for (auto item = items.begin(); list != nullptr && item != items.end(); ++item) {
    PyObject* converted = convert(*item);
    if (converted == nullptr || PyList_Append(list, converted) < 0) Py_CLEAR(list);
    Py_XDECREF(converted);
  }
  return list;
}

PyObject* configure(PyObject* /*module*/, PyObject* arguments) {
  const char* options = nullptr;
  return none_if(PyArg_ParseTuple(arguments, "s", &options) != 0 &&
                 without_gil([&] { configure_drop_in_pool(options); }));
}

PyObject* make_pool(PyObject* /*module*/, PyObject* /*arguments*/) {
  return none_if(without_gil([] { static_cast<void>(drop_in_pool()); }));
}

PyObject* find_tag(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  int long_lived = 0;
  if (PyArg_ParseTuple(arguments, "sp:tag", &name, &long_lived) == 0) return nullptr;
  Tag tag{};
  const auto find = [&] {
    tag = long_lived != 0 ? drop_in_pool().long_lived_tag(name) : drop_in_pool().tag(name);
  };
  return without_gil(find) ? PyLong_FromUnsignedLong(static_cast<std::uint32_t>(tag)) : nullptr;
}

PyObject* set_thread_tag(PyObject* /*module*/, PyObject* arguments) {
  std::uint32_t tag = 0;
  if (PyArg_ParseTuple(arguments, "I", &tag) == 0) return nullptr;
  const auto swap = [&] { check(pinledger_set_thread_tag(drop_in_pool().handle(), tag, &tag)); };
  return without_gil(swap) ? PyLong_FromUnsignedLong(tag) : nullptr;
}

/// The fields of pinledger_stats, in their order.
PyObject* stats(PyObject* /*module*/, PyObject* /*arguments*/) {
  std::array<std::uint64_t, sizeof(Stats) / sizeof(std::uint64_t)> fields{};
  const auto read = [&] { fields = std::bit_cast<decltype(fields)>(drop_in_pool().stats()); };
  return without_gil(read) ? list_of(fields, PyLong_FromUnsignedLongLong) : nullptr;
}

PyObject* tags(PyObject* /*module*/, PyObject* /*arguments*/) {
  std::vector<TagStats> all;
  if (!without_gil([&] { all = drop_in_pool().tags(); })) return nullptr;
  return list_of(all, [](const TagStats& tag) {
    return Py_BuildValue("NKKKN", text_of(tag.name), tag.live_bytes, tag.live_blocks,
                         tag.aged_bytes, PyBool_FromLong(tag.long_lived ? 1 : 0));
  });
}

PyObject* audit(PyObject* /*module*/, PyObject* /*arguments*/) {
  Audit found;
  if (!without_gil([&] { found = drop_in_pool().audit(); })) return nullptr;
  PyObject* resident = found.resident_bytes ? PyLong_FromUnsignedLongLong(*found.resident_bytes)
                                            : Py_NewRef(Py_None);
  return Py_BuildValue("KNK", found.reserved_bytes, resident, found.unreleased_bytes);
}

PyObject* trim(PyObject* /*module*/, PyObject* keep) {
  std::size_t bytes = 0;
  if (to_size(keep, &bytes) == 0) return nullptr;
  const auto release = [&] { bytes = drop_in_pool().trim(bytes); };
  return without_gil(release) ? PyLong_FromSize_t(bytes) : nullptr;
}

PyObject* reserve(PyObject* /*module*/, PyObject* arguments) {
  std::size_t bytes = 0;
  std::size_t largest = 0;
  return none_if(PyArg_ParseTuple(arguments, "O&O&", to_size, &bytes, to_size, &largest) != 0 &&
                 without_gil([&] { drop_in_pool().reserve(bytes, largest); }));
}

PyObject* reset_peaks(PyObject* /*module*/, PyObject* /*arguments*/) {
  return none_if(without_gil([] { drop_in_pool().reset_peaks(); }));
}

PyObject* publish(PyObject* /*module*/, PyObject* /*arguments*/) {
  return none_if(without_gil([] { drop_in_pool().publish(); }));
}

LeakCheck* leak_check_in(PyObject* capsule) {
  return static_cast<LeakCheck*>(PyCapsule_GetPointer(capsule, kLeakCheckName));
}

PyObject* start_leak_check(PyObject* /*module*/, PyObject* /*arguments*/) {
  LeakCheck* started = nullptr;
  if (!without_gil([&] { started = new LeakCheck; })) return nullptr;
  PyObject* capsule =
      PyCapsule_New(started, kLeakCheckName, [](PyObject* ended) { delete leak_check_in(ended); });
  if (capsule == nullptr) delete started;
  return capsule;
}

PyObject* report_leaks(PyObject* /*module*/, PyObject* capsule) {
  const LeakCheck* started = leak_check_in(capsule);
  std::string report;
  if (started == nullptr || !without_gil([&] { report = started->report(); })) return nullptr;
  return text_of(report);
}

/// A buffer that stays exported for as long as it is pinned, so that it can't be resized or closed.
struct PinnedBuffer {
  Py_buffer view{};
  PinnedRange range;
};

void end_pin(PinnedBuffer* pinned) {
  without_gil([&] { pinned->range.unpin(); });
  PyBuffer_Release(&pinned->view);
  delete pinned;
}

/// The memory stays pinned until the returned capsule ends.
PyObject* pin(PyObject* /*module*/, PyObject* buffer) {
  auto* pinned = new (std::nothrow) PinnedBuffer;
  if (pinned == nullptr) return PyErr_NoMemory();
  const auto pin_it = [&] {
    pinned->range =
        drop_in_pool().pin(pinned->view.buf, static_cast<std::size_t>(pinned->view.len));
  };
  PyObject* capsule = nullptr;
  if (PyObject_GetBuffer(buffer, &pinned->view, PyBUF_ANY_CONTIGUOUS) == 0 && without_gil(pin_it)) {
    capsule = PyCapsule_New(pinned, kPinName, [](PyObject* ended) {
      end_pin(static_cast<PinnedBuffer*>(PyCapsule_GetPointer(ended, kPinName)));
    });
  }
  if (capsule == nullptr) end_pin(pinned);
  return capsule;
}

PyObject* start_tracing(PyObject* /*module*/, PyObject* arguments) {
  const char* hidden_prefix = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &hidden_prefix) == 0) return nullptr;
  char* kept = ::strdup(hidden_prefix);  // never freed, since any thread may be reading it
  if (kept == nullptr || pinledger_set_stack_source(read_python_frames, kept) != PINLEDGER_OK) {
    return PyErr_NoMemory();
  }
  Py_RETURN_NONE;
}

PyObject* stop_tracing(PyObject* /*module*/, PyObject* /*arguments*/) {
  pinledger_set_stack_source(nullptr, nullptr);
  Py_RETURN_NONE;
}

/// Memory that is no block of the pool is passed over.
PyObject* note_receiver(PyObject* /*module*/, PyObject* arguments) {
  unsigned long long address = 0;
  pinledger_frame producer{};
  if (PyArg_ParseTuple(arguments, "KyyI", &address, &producer.function, &producer.file,
                       &producer.line) == 0)
    return nullptr;
  return none_if(without_gil([&] {
    pinledger_pool* pool = drop_in_pool().handle();
    void* block = nullptr;
    if (pinledger_find_block(pool, std::bit_cast<void*>(address), &block, nullptr) ==
        PINLEDGER_OK) {
      pinledger_note_receiver(pool, block, &producer);
    }
  }));
}

PyObject* version(PyObject* /*module*/, PyObject* /*arguments*/) {
  return text_of(pinledger_version());
}

}  // namespace

PyObject* make_module() {
  static auto functions = std::to_array<PyMethodDef>({
      {"configure", configure, METH_VARARGS, nullptr},
      {"make_pool", make_pool, METH_NOARGS, nullptr},
      {"find_tag", find_tag, METH_VARARGS, nullptr},
      {"set_thread_tag", set_thread_tag, METH_VARARGS, nullptr},
      {"stats", stats, METH_NOARGS, nullptr},
      {"tags", tags, METH_NOARGS, nullptr},
      {"audit", audit, METH_NOARGS, nullptr},
      {"trim", trim, METH_O, nullptr},
      {"reserve", reserve, METH_VARARGS, nullptr},
      {"pin", pin, METH_O, nullptr},
      {"reset_peaks", reset_peaks, METH_NOARGS, nullptr},
      {"publish", publish, METH_NOARGS, nullptr},
      {"start_leak_check", start_leak_check, METH_NOARGS, nullptr},
      {"report_leaks", report_leaks, METH_O, nullptr},
      {"start_tracing", start_tracing, METH_VARARGS, nullptr},
      {"stop_tracing", stop_tracing, METH_NOARGS, nullptr},
      {"note_receiver", note_receiver, METH_VARARGS, nullptr},
      {"version", version, METH_NOARGS, nullptr},
      {},
  });
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "pinledger._native",
                                nullptr,
                                -1,
                                functions.data(),
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && !(add_block_type(module) && add_region_type(module))) Py_CLEAR(module);
  return module;
}

}  // namespace pinledger::python

// NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name
PyMODINIT_FUNC PyInit__native() { return pinledger::python::make_module(); }
