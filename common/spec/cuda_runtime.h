// The CUDA that a wheel needs on its user's machine.
#pragma once

#include <string>

#include "common/catalog/catalog.h"

namespace wheelfarm {

// For a build against this toolkit and cuDNN. It has packages only if NVIDIA's give every library. cuDNN's is the
// oldest that TensorFlow accepts, since later ones drop older GPUs.
v1::CudaRuntime CudaRuntimeFor(const Catalog& catalog, const std::string& cuda, const std::string& cudnn);

// A sentence on where the wheel's CUDA comes from.
std::string FormatCudaRuntime(const v1::Spec& spec);

}  // namespace wheelfarm
