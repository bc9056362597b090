#include "common/inspect/requirements.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <map>
#include <set>

#include "common/inspect/elf_file.h"
#include "common/inspect/instructions.h"

namespace wheelfarm {
namespace {

// In a library that was compiled for AVX, this share of a later set means that it was compiled for that too. The code
// that TensorFlow chooses at run time comes to 0.7% at most.
constexpr double kCompiledForLaterSet = 0.02;
constexpr double kCompiledForAvx512 = 0.05;

// Returns whether the manylinux policies take the library for granted, or a Python brings it.
bool IsEverywhere(const std::string& name) {
  static const RE2 kNames(
      R"((ld-linux[\w-]*|lib(c|m|mvec|dl|rt|pthread|util|nsl|anl|resolv|gcc_s|stdc\+\+|atomic|z|expat|python[\d.]+[mt]?|)"
      R"(X11|Xext|Xrender|ICE|SM|GL|g(object|thread|lib)-2\.0))\.so[\d.]*)");
  return RE2::FullMatch(name, kNames);
}

bool IsDrivers(const std::string& name) {
  static const RE2 kNames(R"(lib(cuda|nvidia-[\w-]+)\.so[\d.]*)");
  return RE2::FullMatch(name, kNames);
}

bool IsCudas(const std::string& name) {
  static const RE2 kNames(
      R"(lib(cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|cupti|cufile|cutensor|nccl|nvrtc|nvJitLink|nvToolsExt|)"
      R"(nvinfer|nvshmem|nvfatbin|npp)[\w-]*\.so[\d.]*)");
  return RE2::FullMatch(name, kNames);
}

std::string FileName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool IsNvidias(const v1::Binary& binary) { return IsCudas(FileName(binary.path())) || IsCudas(binary.soname()); }

// The farm's label is exact, where a count of instructions can only suggest.
std::optional<std::vector<std::string>> FeaturesInLabel(const std::string& version, const Catalog& catalog) {
  static const RE2 kLabel(R"([^+]*\+((?:cpu|cu\d+|imported)(?:\.\w+)*)\.h[0-9a-f]{8,}(?:\.r[0-9a-f]+)?(?:\.b\d+)?)");
  static const RE2 kPunctuation("[.-]");
  std::string label;
  if (!RE2::FullMatch(version, kLabel, &label)) return std::nullopt;
  const std::set<std::string> parts = absl::StrSplit(label, '.');
  std::vector<std::string> features;
  for (const auto& [name, feature] : catalog.cpu_features) {
    std::string spelling = name;
    RE2::GlobalReplace(&spelling, kPunctuation, "");
    if (parts.contains(spelling)) features.push_back(name);
  }
  return features;
}

std::vector<std::string> IsaOf(const v1::Inspection& inspection, const Catalog& catalog) {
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
    if (IsNvidias(binary) && MainBinary(inspection) != &binary) continue;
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
    if (IsDrivers(name)) {
      requirements.set_links_driver(true);
    } else if (IsCudas(name) || (links_cusolver && name.starts_with("libgomp."))) {
      requirements.add_cuda_libraries(name);
      // From CUDA 11 the name no longer has the minor version, so this is the oldest that it can be.
      std::string major;
      std::string minor;
      if (RE2::FullMatch(name, R"(libcudart\.so\.(\d{1,2})(\.\d)?)", &major, &minor) && requirements.cuda().empty())
        requirements.set_cuda(major + (minor.empty() ? ".0" : minor));
    } else if (!IsEverywhere(name)) {
      requirements.add_lacking_libraries(name);
    }
  }
}

}  // namespace

const v1::Binary* MainBinary(const v1::Inspection& inspection) {
  for (const v1::Binary& binary : inspection.binaries()) {
    if (!IsNvidias(binary)) return &binary;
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

}  // namespace wheelfarm
