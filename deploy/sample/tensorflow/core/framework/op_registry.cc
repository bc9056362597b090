#include "tensorflow/core/framework/op_registry.h"

#include <cstring>

namespace minitf {
namespace {

const UnaryOp* first = nullptr;

}  // namespace

UnaryOp::UnaryOp(const char* name, Kernel kernel) : name(name), kernel(kernel), next(first) { first = this; }

const UnaryOp* FirstUnaryOp() { return first; }

const UnaryOp* FindUnaryOp(const char* name) {
  const UnaryOp* op = first;
  while (op != nullptr && std::strcmp(op->name, name) != 0) op = op->next;
  return op;
}

}  // namespace minitf
