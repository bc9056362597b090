#include "tensorflow/core/kernels/matmul.h"

namespace minitf {

const char* MatMulOnGpu(const MatMul& /*op*/) { return "this build has no CUDA support"; }
bool BuiltWithCuda() { return false; }
int GpuCount() { return 0; }

}  // namespace minitf
