#include <Python.h>

#include "parquet_reader.hpp"

PyMODINIT_FUNC PyInit__parquet() {  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
    static binding::ParquetReader reader{&headrace::read_parquet};
    static PyModuleDef definition{
        PyModuleDef_HEAD_INIT, "headrace._parquet", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
    PyObject* module = PyModule_Create(&definition);
    if (module == nullptr) return nullptr;
    if (PyModule_AddObject(module, "reader", PyCapsule_New(&reader, binding::ParquetReader::capsule_name, nullptr)) ==
        0)
        return module;
    Py_DECREF(module);
    return nullptr;
}
