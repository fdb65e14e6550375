// pinledger.Block. It has no way to free early, so no view of it can dangle.
#include "block.hpp"

#include <array>
#include <memory>

#include <pinledger/drop_in_pool.hpp>

#include "errors.hpp"
#include "slots.hpp"

namespace pinledger::python {
namespace {

struct Block {
  PyObject base;
  Buffer buffer;
  PyObject* streams;  // by handle, since each must exist until the free; null before the first use
};

Block& block_of(PyObject* object) { return *reinterpret_cast<Block*>(object); }

PyObject* make(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  static std::array<const char*, 2> names{"size", nullptr};
  std::size_t size = 0;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "O&:Block", const_cast<char**>(names.data()),
                                  to_size, &size) == 0) {
    return nullptr;
  }
  Buffer buffer;
  if (!without_gil([&] { buffer = drop_in_pool().allocate(size); })) return nullptr;
  PyObject* object = type->tp_alloc(type, 0);
  if (object != nullptr) std::construct_at(&block_of(object).buffer, std::move(buffer));
  return object;
}

void destroy(PyObject* object) {
  Block& block = block_of(object);
  // The free then records events, which another thread's pin can hold up.
  if (block.streams != nullptr) without_gil([&] { block.buffer.release(); });
  std::destroy_at(&block.buffer);
  Py_XDECREF(block.streams);
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

PyObject* use(PyObject* object, PyObject* arguments) {
  Block& block = block_of(object);
  PyObject* handle = nullptr;
  PyObject* stream = nullptr;
  if (PyArg_ParseTuple(arguments, "O!O", &PyLong_Type, &handle, &stream) == 0) return nullptr;
  auto* raw = static_cast<Stream>(PyLong_AsVoidPtr(handle));
  if (PyErr_Occurred() != nullptr) return nullptr;
  if (block.streams == nullptr) block.streams = PyDict_New();
  if (block.streams == nullptr) return nullptr;
  // An object takes the place of a bare handle, but not of the object that came first.
  PyObject* kept = PyDict_GetItem(block.streams, handle);
  if ((kept == nullptr || PyLong_Check(kept)) &&
      PyDict_SetItem(block.streams, handle, stream) < 0) {
    return nullptr;
  }
  if (!without_gil([&] { block.buffer.use(raw); })) return nullptr;
  Py_RETURN_NONE;
}

Py_ssize_t length(PyObject* object) {
  return static_cast<Py_ssize_t>(block_of(object).buffer.size());
}

int fill_view(PyObject* object, Py_buffer* view, int flags) {
  static char nothing = 0;  // consumers take a null pointer for a failure
  void* data = block_of(object).buffer.data();
  return PyBuffer_FillInfo(view, object, data != nullptr ? data : &nothing, length(object), 0,
                           flags);
}

PyObject* get_ptr(PyObject* object, void* /*closure*/) {
  return PyLong_FromVoidPtr(block_of(object).buffer.data());
}

PyObject* get_size(PyObject* object, void* /*closure*/) {
  return PyLong_FromSsize_t(length(object));
}

PyObject* describe(PyObject* object) {
  return PyUnicode_FromFormat("<pinledger.Block of %zd bytes>", length(object));
}

}  // namespace

int to_size(PyObject* number, void* out) {
  const Py_ssize_t size = PyNumber_AsSsize_t(number, PyExc_OverflowError);
  if (size >= 0) {
    *static_cast<std::size_t*>(out) = static_cast<std::size_t>(size);
    return 1;
  }
  if (PyErr_Occurred() == nullptr) {
    PyErr_Format(PyExc_ValueError, "a size can't be negative, as %zd is", size);
  }
  return 0;
}

bool add_block_type(PyObject* module) {
  static std::array<PyMethodDef, 2> methods{{{"_use", use, METH_VARARGS, nullptr}}};
  static std::array<PyGetSetDef, 3> properties{{
      {"ptr", get_ptr, nullptr, "The address.", nullptr},
      {"size", get_size, nullptr, "The size in bytes.", nullptr},
  }};
  static std::string documentation =
      "Block(size)\n--\n\nPinned bytes with unspecified contents, as a writable buffer.\n\n"
      "They are freed when the block and all views of it are gone.";
  std::array slots{slot(Py_tp_new, make),
                   slot(Py_tp_dealloc, destroy),
                   slot(Py_tp_repr, describe),
                   slot(Py_sq_length, length),
                   slot(Py_bf_getbuffer, fill_view),
                   slot(Py_tp_methods, methods.data()),
                   slot(Py_tp_getset, properties.data()),
                   slot(Py_tp_doc, documentation.data()),
                   PyType_Slot{}};
  return add_type(module, "Block",
                  {"pinledger.Block", sizeof(Block), 0, Py_TPFLAGS_DEFAULT, slots.data()});
}

}  // namespace pinledger::python
