#include <cuda_runtime.h>

#include "tensorflow/core/kernels/matmul.h"

namespace minitf {
namespace {

__global__ void MatMulKernel(MatMul op) {
  const std::size_t cell = static_cast<std::size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (cell >= op.rows * op.columns) return;
  const std::size_t row = cell / op.columns;
  const std::size_t column = cell % op.columns;
  float sum = 0;
  for (std::size_t k = 0; k < op.depth; ++k) sum += op.left[row * op.depth + k] * op.right[k * op.columns + column];
  op.product[cell] = sum;
}

}  // namespace

const char* MatMulOnGpu(const MatMul& op) {
  constexpr unsigned kThreads = 256;
  const std::size_t left_count = op.rows * op.depth;
  const std::size_t right_count = op.depth * op.columns;
  const std::size_t cells = op.rows * op.columns;
  float* left = nullptr;
  cudaError_t error = cudaMalloc(&left, (left_count + right_count + cells) * sizeof(float));
  if (error != cudaSuccess) return cudaGetErrorString(error);
  float* right = left + left_count;
  float* product = right + right_count;

  error = cudaMemcpy(left, op.left, left_count * sizeof(float), cudaMemcpyHostToDevice);
  if (error == cudaSuccess) error = cudaMemcpy(right, op.right, right_count * sizeof(float), cudaMemcpyHostToDevice);
  if (error == cudaSuccess) {
    const auto blocks = static_cast<unsigned>((cells + kThreads - 1) / kThreads);
    MatMulKernel<<<blocks, kThreads>>>(MatMul{left, right, product, op.rows, op.depth, op.columns});
    error = cudaGetLastError();
  }
  if (error == cudaSuccess) error = cudaMemcpy(op.product, product, cells * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(left);
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

bool BuiltWithCuda() { return true; }

int GpuCount() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

}  // namespace minitf
