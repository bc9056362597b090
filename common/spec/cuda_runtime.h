// Describes the CUDA libraries that a wheel needs on its user's machine.
#pragma once

#include <string>

#include "common/catalog/catalog.h"

namespace wheelfarm {

// Returns what a build against this toolkit and cuDNN needs. It lists pip packages only if NVIDIA's packages provide
// every library. It picks the oldest cuDNN that TensorFlow accepts, since later versions drop older GPUs.
v1::CudaRuntime CudaRuntimeFor(const Catalog& catalog, const std::string& cuda, const std::string& cudnn);

// Returns a sentence that says where the wheel gets its CUDA libraries.
std::string FormatCudaRuntime(const v1::Spec& spec);

}  // namespace wheelfarm
