#include "tensorflow/core/framework/op_registry.h"

namespace minitf {

std::map<std::string, UnaryKernel>& UnaryOps() {
  static std::map<std::string, UnaryKernel> ops;
  return ops;
}

}  // namespace minitf
