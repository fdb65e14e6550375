#pragma once

#include <Python.h>

namespace pinledger::python {

/// False, with a Python exception set, if it fails.
bool add_region_type(PyObject* module);

}  // namespace pinledger::python
