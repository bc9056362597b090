// Describes the CUDA libraries that a wheel needs on its user's machine.
#pragma once

#include <string>

#include "common/catalog/catalog.h"

namespace wheelfarm {

// Returns what a build against this toolkit and cuDNN needs. It lists pip packages only if NVIDIA's packages provide
// every library. It picks the oldest cuDNN that TensorFlow accepts, since later versions drop older GPUs.
v1::CudaRuntime CudaRuntimeFor(const Catalog& catalog, const std::string& cuda, const std::string& cudnn);

// Turns the result of cudnnGetVersion into a version such as "9.3".
std::string CudnnVersionOf(int number);

// Returns whether a build with one cuDNN accepts another, which must be no older and of the same major version.
bool AcceptsCudnn(const std::string& built_with, const std::string& loaded);

// Returns a sentence that says where the wheel gets its CUDA libraries.
std::string FormatCudaRuntime(const v1::Spec& spec);

}  // namespace wheelfarm
