#pragma once

#include <cstddef>

namespace minitf {

// product (rows x columns) = left (rows x depth) * right (depth x columns), all row-major.
struct MatMul {
  const float* left;
  const float* right;
  float* product;
  std::size_t rows;
  std::size_t depth;
  std::size_t columns;
};

void MatMulOnCpu(const MatMul& op);

// Returns null, or what went wrong.
const char* MatMulOnGpu(const MatMul& op);

bool BuiltWithCuda();
int GpuCount();

}  // namespace minitf
