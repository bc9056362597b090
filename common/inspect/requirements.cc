#include "common/inspect/requirements.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <map>
#include <set>

#include "common/catalog/version.h"
#include "common/inspect/elf_file.h"
#include "common/inspect/instructions.h"
#include "common/spec/label.h"

namespace wheelfarm {
namespace {

// In a library that was compiled for AVX, this share of a later set means that it was compiled for that too. The code
// that TensorFlow chooses at run time comes to 0.7% at most.
constexpr double kCompiledForLaterSet = 0.02;
constexpr double kCompiledForAvx512 = 0.05;

// Returns whether the manylinux policies take the library for granted, or a Python brings it.
bool IsSystemLibrary(const std::string& name) {
  static const RE2 kNames(
      R"((ld-linux[\w-]*|lib(c|m|mvec|dl|rt|pthread|util|nsl|anl|resolv|gcc_s|stdc\+\+|atomic|z|expat|python[\d.]+[mt]?|)"
      R"(X11|Xext|Xrender|ICE|SM|GL|g(object|thread|lib)-2\.0))\.so[\d.]*)");
  return RE2::FullMatch(name, kNames);
}

bool IsDriverLibrary(const std::string& name) {
  static const RE2 kNames(R"(lib(cuda|nvidia-[\w-]+)\.so[\d.]*)");
  return RE2::FullMatch(name, kNames);
}

bool IsCudaLibrary(const std::string& name) {
  static const RE2 kNames(
      R"(lib(cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|cupti|cufile|cutensor|nccl|nvrtc|nvJitLink|nvToolsExt|)"
      R"(nvinfer|nvshmem|nvfatbin|npp)[\w-]*\.so[\d.]*)");
  return RE2::FullMatch(name, kNames);
}

std::string FileName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool IsNvidiaBinary(const v1::Binary& binary) {
  return IsCudaLibrary(FileName(binary.path())) || IsCudaLibrary(binary.soname());
}

std::vector<std::string> IsaOf(const v1::Inspection& inspection, const Catalog& catalog) {
  // The farm's label is exact, where a count of instructions can only suggest.
  const std::optional<std::vector<std::string>> labelled = FeaturesInLabel(inspection.version(), catalog);
  std::vector<std::string> features = labelled.value_or(std::vector<std::string>());
  const v1::Binary* main = MainBinary(inspection);
  if (main != nullptr && AvxShare(main->instructions()) > kCompiledForAvx) {
    const v1::Instructions& counts = main->instructions();
    features.emplace_back("avx");
    if (!labelled && ShareOf(counts.avx2(), counts) > kCompiledForLaterSet) features.emplace_back("avx2");
    if (!labelled && ShareOf(counts.fma(), counts) > kCompiledForLaterSet) features.emplace_back("fma");
    if (!labelled && ShareOf(counts.avx512(), counts) > kCompiledForAvx512) features.emplace_back("avx512f");
  }
  return catalog.WithImpliedFeatures(std::move(features));
}

void AddGpuCode(const v1::Inspection& inspection, v1::Requirements& requirements) {
  std::map<std::pair<bool, std::vector<std::string>>, int64_t> counts;
  for (const v1::Binary& binary : inspection.binaries()) {
    if (IsNvidiaBinary(binary) && MainBinary(inspection) != &binary) continue;
    for (const v1::GpuCode& group : binary.gpu_code())
      counts[{group.empty(), {group.targets().begin(), group.targets().end()}}] += group.containers();
  }
  for (const auto& [kind, count] : counts) {
    v1::GpuCode& group = *requirements.add_gpu_code();
    group.set_empty(kind.first);
    group.mutable_targets()->Assign(kind.second.begin(), kind.second.end());
    group.set_containers(count);
  }
}

void AddLibraries(const v1::Inspection& inspection, v1::Requirements& requirements) {
  std::set<std::string> absent;
  for (const v1::Binary& binary : inspection.binaries()) {
    if (binary.architecture() == MainBinary(inspection)->architecture())
      absent.insert(binary.needed().begin(), binary.needed().end());
  }
  for (const v1::Binary& binary : inspection.binaries()) {
    absent.erase(FileName(binary.path()));
    absent.erase(binary.soname());
  }
  // TensorFlow links cuSOLVER together with OpenMP, which that needs.
  const bool links_cusolver =
      absl::c_any_of(absent, [](const std::string& name) { return name.starts_with("libcusolver."); });
  for (const std::string& name : absent) {
    if (IsDriverLibrary(name)) {
      requirements.set_links_driver(true);
    } else if (IsCudaLibrary(name) || (links_cusolver && name.starts_with("libgomp."))) {
      requirements.add_cuda_libraries(name);
      // From CUDA 11 the name no longer has the minor version, so this is the oldest that it can be.
      std::string major;
      std::string minor;
      if (RE2::FullMatch(name, R"(libcudart\.so\.(\d{1,2})(\.\d)?)", &major, &minor) && requirements.cuda().empty())
        requirements.set_cuda(major + (minor.empty() ? ".0" : minor));
    } else if (!IsSystemLibrary(name)) {
      requirements.add_lacking_libraries(name);
    }
  }
}

std::string DefinedVersion(const std::string& header, absl::string_view name) {
  std::string version;
  RE2::PartialMatch(header, RE2(absl::StrCat("#define TF_", name, R"re(_VERSION "([\d.]{1,12})")re"), RE2::Latin1),
                    &version);
  return version;
}

}  // namespace

const v1::Binary* MainBinary(const v1::Inspection& inspection) {
  for (const v1::Binary& binary : inspection.binaries()) {
    if (!IsNvidiaBinary(binary)) return &binary;
  }
  return inspection.binaries().empty() ? nullptr : &inspection.binaries(0);
}

v1::Requirements RequirementsOf(const v1::Inspection& inspection, const std::string& claimed_cuda,
                                const Catalog& catalog) {
  v1::Requirements requirements;
  const v1::Binary* main = MainBinary(inspection);
  if (main == nullptr) return requirements;
  requirements.set_platform(main->architecture() == kOwnArchitecture ? "linux-x86_64" : main->architecture());
  requirements.set_cuda(claimed_cuda);
  for (const v1::Binary& binary : inspection.binaries()) {
    requirements.set_glibc(NewerVersion(requirements.glibc(), binary.glibc()));
    requirements.set_glibcxx(NewerVersion(requirements.glibcxx(), binary.glibcxx()));
  }
  for (const std::string& feature : IsaOf(inspection, catalog)) requirements.add_isa(feature);
  AddGpuCode(inspection, requirements);
  AddLibraries(inspection, requirements);
  return requirements;
}

CudaBuildInfo CudaBuildInfo::Read(const std::string& build_info, const std::string& cuda_config,
                                  const std::string& metadata) {
  // From 2.3 the version is in a dictionary, and from 1.13 it is in a variable.
  static const RE2 kCuda(R"(cuda_version(?:_number)?['"]?\s*[:,=]\s*['"](\d{1,2}\.\d))", RE2::Latin1);
  static const RE2 kCudnnPackage(R"((?m)^Requires-Dist: nvidia-cudnn[^;\n]*[=>]= ?(\d{1,2}\.\d{1,2}))", RE2::Latin1);
  CudaBuildInfo info;
  const std::string toolkit = DefinedVersion(cuda_config, "CUDA");
  if (!RE2::PartialMatch(build_info, kCuda, &info.cuda) && toolkit.find('.') != std::string::npos)
    info.cuda = VersionPrefix(toolkit, 2);

  // Each library got a version of its own with CUDA 11, and all but the runtime shared one in CUDA 10.
  for (const std::string name : {"CUBLAS", "CUDART", "CUDNN", "CUFFT", "CURAND", "CUSOLVER", "CUSPARSE"}) {
    std::string version = DefinedVersion(cuda_config, name);
    if (version.empty() && name != "CUDNN")
      version = DefinedVersion(cuda_config, name == "CUDART" ? "CUDA" : "CUDA_LIB");
    if (!version.empty()) info.libraries.push_back(absl::StrCat("lib", absl::AsciiStrToLower(name), ".so.", version));
  }

  // The header has only the major version. The wheel's own extra asks for the one that it was built with.
  info.cudnn = VersionPrefix(DefinedVersion(cuda_config, "CUDNN"), 2);
  if (std::string required;
      RE2::PartialMatch(metadata, kCudnnPackage, &required) && VersionMatches(required, info.cudnn))
    info.cudnn = required;
  return info;
}

}  // namespace wheelfarm
