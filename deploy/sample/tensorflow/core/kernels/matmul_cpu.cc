#include <algorithm>

#include "tensorflow/core/kernels/matmul.h"

namespace minitf {

// The inner loop vectorises, and does enough for each load that its speed follows the instruction sets that the
// compiler may use.
void MatMulOnCpu(const MatMul& op) {
  const std::size_t columns = op.columns;
  std::fill_n(op.product, op.rows * columns, 0.0F);
  for (std::size_t row = 0; row < op.rows; ++row) {
    float* __restrict sums = op.product + row * columns;
    std::size_t k = 0;
    for (; k + 4 <= op.depth; k += 4) {
      const float* __restrict factors = op.left + row * op.depth + k;
      const float* __restrict terms = op.right + k * columns;
      for (std::size_t column = 0; column < columns; ++column) {
        sums[column] += factors[0] * terms[column] + factors[1] * terms[columns + column] +
                        factors[2] * terms[2 * columns + column] + factors[3] * terms[3 * columns + column];
      }
    }
    for (; k < op.depth; ++k) {
      const float factor = op.left[row * op.depth + k];
      const float* __restrict terms = op.right + k * columns;
      for (std::size_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    }
  }
}

}  // namespace minitf
