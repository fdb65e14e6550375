// The base of pinledger.Region. Each view keeps the memory, so none can dangle.
#include "region.hpp"

#include <array>
#include <memory>

#include <pinledger/drop_in_pool.hpp>
#include <pinledger/region.hpp>

#include "block.hpp"
#include "errors.hpp"
#include "slots.hpp"

namespace pinledger::python {
namespace {

// Shared with each view, and with each thread that waits for it.
using SharedRegion = std::shared_ptr<Region>;

struct RegionObject {
  PyObject base;
  SharedRegion region;
};

RegionObject& region_of(PyObject* object) { return *reinterpret_cast<RegionObject*>(object); }

/// Null, with a Python exception set, if it is closed.
SharedRegion open_region(PyObject* object) {
  SharedRegion region = region_of(object).region;
  if (!region) PyErr_SetString(PyExc_ValueError, "the region is closed");
  return region;
}

/// Runs `work` without the GIL. If the region was closed meanwhile, it ends there too.
template <class Work>
bool with_region(PyObject* object, Work work) {
  SharedRegion region = open_region(object);
  return region && without_gil([&] { work(*SharedRegion(std::move(region))); });
}

void end_region(PyObject* object) {
  SharedRegion region = std::move(region_of(object).region);
  if (!region) return;
  without_gil([&] { SharedRegion(std::move(region))->cancel(); });
}

PyObject* make_region(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyObject* object = type->tp_alloc(type, 0);
  if (object != nullptr) std::construct_at(&region_of(object).region);
  return object;
}

void destroy_region(PyObject* object) {
  end_region(object);
  std::destroy_at(&region_of(object).region);
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

PyObject* start_region(PyObject* object, PyObject* arguments) {
  std::size_t size = 0;
  std::uint32_t tag = 0;
  const char* options = nullptr;
  SharedRegion made;
  if (PyArg_ParseTuple(arguments, "O&Is", to_size, &size, &tag, &options) == 0 || !without_gil([&] {
        made = std::make_shared<Region>(drop_in_pool(), size, Tag{tag}, options);
      })) {
    return nullptr;
  }
  if (region_of(object).region) return PyErr_Format(PyExc_ValueError, "the region is open already");
  region_of(object).region = std::move(made);
  Py_RETURN_NONE;
}

PyObject* wait_for_region(PyObject* object, PyObject* arguments) {
  int timeout_ms = 0;
  bool is_pinned = false;
  const auto wait = [&](const Region& region) {
    is_pinned = region.wait_for(std::chrono::milliseconds(timeout_ms));
  };
  if (PyArg_ParseTuple(arguments, "i", &timeout_ms) == 0 || !with_region(object, wait)) {
    return nullptr;
  }
  return PyBool_FromLong(is_pinned ? 1 : 0);
}

PyObject* cancel_region(PyObject* object, PyObject* /*arguments*/) {
  const auto cancel = [](Region& region) { region.cancel(); };
  if (region_of(object).region && !with_region(object, cancel)) return nullptr;
  Py_RETURN_NONE;
}

PyObject* close_region(PyObject* object, PyObject* /*arguments*/) {
  end_region(object);
  Py_RETURN_NONE;
}

/// Waits until it is pinned, by the subclass's wait(). Null, with an exception set, if that fails.
void* pinned_data(PyObject* object) {
  SharedRegion region = open_region(object);
  if (!region) return nullptr;
  if (void* data = region->data()) return data;
  region.reset();
  PyObject* waited = PyObject_CallMethod(object, "wait", nullptr);
  Py_XDECREF(waited);
  region = waited != nullptr ? open_region(object) : nullptr;
  if (region && region->data() == nullptr) PyErr_SetString(PyExc_BufferError, "it is not pinned");
  return region ? region->data() : nullptr;
}

int view_region(PyObject* object, Py_buffer* view, int flags) {
  view->obj = nullptr;
  void* data = pinned_data(object);
  if (data == nullptr) return -1;
  const auto size = static_cast<Py_ssize_t>(region_of(object).region->size());
  std::unique_ptr<SharedRegion> share(new (std::nothrow) SharedRegion(region_of(object).region));
  if (!share) PyErr_NoMemory();
  if (!share || PyBuffer_FillInfo(view, object, data, size, 0, flags) != 0) return -1;
  view->internal = share.release();
  return 0;
}

void end_view(PyObject* /*object*/, Py_buffer* view) {
  std::unique_ptr<SharedRegion> share(static_cast<SharedRegion*>(view->internal));
  if (share->use_count() == 1) without_gil([&] { share.reset(); });
}

PyObject* region_ptr(PyObject* object, void* /*closure*/) {
  void* data = pinned_data(object);
  return data != nullptr ? PyLong_FromVoidPtr(data) : nullptr;
}

PyObject* region_size(PyObject* object, void* /*closure*/) {
  const SharedRegion region = open_region(object);
  return region ? PyLong_FromSize_t(region->size()) : nullptr;
}

PyObject* region_progress(PyObject* object, void* /*closure*/) {
  const SharedRegion region = open_region(object);
  return region ? PyFloat_FromDouble(region->progress()) : nullptr;
}

}  // namespace

bool add_region_type(PyObject* module) {
  static std::array<PyMethodDef, 5> methods{{
      {"_start", start_region, METH_VARARGS, nullptr},
      {"_wait", wait_for_region, METH_VARARGS, nullptr},
      {"cancel", cancel_region, METH_NOARGS,
       "Stops the pinning, and gives its memory back. A region that is pinned already stays so."},
      {"close", close_region, METH_NOARGS,
       "Cancels, and releases the memory as soon as no array, tensor or memoryview uses it."},
  }};
  static std::array<PyGetSetDef, 4> properties{{
      {"ptr", region_ptr, nullptr, "The address. It waits until the region is pinned.", nullptr},
      {"size", region_size, nullptr, "The size in bytes.", nullptr},
      {"progress", region_progress, nullptr, "The share of the pinning that is done, from 0 to 1.",
       nullptr},
  }};
  std::array slots{slot(Py_tp_new, make_region),
                   slot(Py_tp_dealloc, destroy_region),
                   slot(Py_bf_getbuffer, view_region),
                   slot(Py_bf_releasebuffer, end_view),
                   slot(Py_tp_methods, methods.data()),
                   slot(Py_tp_getset, properties.data()),
                   PyType_Slot{}};
  return add_type(module, "Region",
                  {"pinledger._native.Region", sizeof(RegionObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()});
}

}  // namespace pinledger::python
