// What the module's types have in common.
#pragma once

#include <Python.h>

namespace pinledger::python {

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

inline bool add_type(PyObject* module, const char* name, PyType_Spec spec) {
  PyObject* type = PyType_FromSpec(&spec);
  const bool added = type != nullptr && PyModule_AddObjectRef(module, name, type) == 0;
  Py_XDECREF(type);
  return added;
}

}  // namespace pinledger::python
