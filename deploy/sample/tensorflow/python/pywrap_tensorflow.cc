// The C extension. Tensors cross as bytes of packed 32-bit floats.

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <array>
#include <string>

#include "tensorflow/core/framework/op_registry.h"
#include "tensorflow/core/kernels/matmul.h"
#include "tensorflow/core/platform/cpu_features.h"

namespace minitf {
namespace {

constexpr Py_ssize_t kFloatBytes = sizeof(float);

float* Floats(PyObject* bytes) { return reinterpret_cast<float*>(PyBytes_AsString(bytes)); }

PyObject* RunMatMul(PyObject* /*module*/, PyObject* args) {
  PyObject* left = nullptr;
  PyObject* right = nullptr;
  Py_ssize_t depth = 0;
  int on_gpu = 0;
  if (PyArg_ParseTuple(args, "SSnp", &left, &right, &depth, &on_gpu) == 0) return nullptr;
  if (depth <= 0) return PyErr_Format(PyExc_ValueError, "cannot multiply empty matrices");
  const Py_ssize_t rows = PyBytes_Size(left) / kFloatBytes / depth;
  const Py_ssize_t columns = PyBytes_Size(right) / kFloatBytes / depth;
  PyObject* product = PyBytes_FromStringAndSize(nullptr, rows * columns * kFloatBytes);
  if (product == nullptr) return nullptr;
  const MatMul op{Floats(left),
                  Floats(right),
                  Floats(product),
                  static_cast<std::size_t>(rows),
                  static_cast<std::size_t>(depth),
                  static_cast<std::size_t>(columns)};
  if (on_gpu == 0) {
    MatMulOnCpu(op);
  } else if (const char* error = MatMulOnGpu(op)) {
    Py_DecRef(product);
    return PyErr_Format(PyExc_RuntimeError, "%s", error);
  }
  return product;
}

PyObject* RunUnary(PyObject* /*module*/, PyObject* args) {
  const char* name = nullptr;
  PyObject* input = nullptr;
  if (PyArg_ParseTuple(args, "sS", &name, &input) == 0) return nullptr;
  const UnaryOp* op = FindUnaryOp(name);
  if (op == nullptr) return PyErr_Format(PyExc_KeyError, "no operation is named %s", name);
  PyObject* output = PyBytes_FromStringAndSize(nullptr, PyBytes_Size(input));
  if (output != nullptr) op->kernel(Floats(input), Floats(output), PyBytes_Size(input) / kFloatBytes);
  return output;
}

PyObject* Describe(PyObject* /*module*/, PyObject* /*args*/) {
  std::string names;
  for (const UnaryOp* op = FirstUnaryOp(); op != nullptr; op = op->next) names.append(op->name).append(" ");
  return Py_BuildValue("{s:s,s:s,s:i}", "unary_ops", names.c_str(), "cpu_features", CompiledCpuFeatures(), "cuda",
                       static_cast<int>(BuiltWithCuda()));
}

PyObject* CountGpus(PyObject* /*module*/, PyObject* /*args*/) { return PyLong_FromLong(GpuCount()); }

std::array<PyMethodDef, 5> methods = {{{"matmul", RunMatMul, METH_VARARGS, nullptr},
                                       {"unary", RunUnary, METH_VARARGS, nullptr},
                                       {"describe", Describe, METH_NOARGS, nullptr},
                                       {"gpu_count", CountGpus, METH_NOARGS, nullptr},
                                       {}}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                          "_pywrap_tensorflow_internal",
                          nullptr,
                          -1,
                          methods.data(),
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr};

}  // namespace
}  // namespace minitf

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): Python dictates the name.
PyMODINIT_FUNC PyInit__pywrap_tensorflow_internal() { return PyModule_Create(&minitf::definition); }
