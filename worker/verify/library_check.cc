#include "worker/verify/library_check.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "common/base/files.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/inspect/fatbin.h"
#include "common/inspect/gpu_coverage.h"
#include "common/spec/cuda_runtime.h"
#include "common/spec/identity.h"
#include "worker/verify/check_scripts.h"

namespace wheelfarm {
namespace {

// The sandbox names the path, so one that leads out of its own directory is not followed.
std::optional<fs::path> OnHost(const SandboxLayout& layout, const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(layout.OnHost(path), error);
  return !error && IsWithin(real, fs::canonical(layout.scratch, error)) ? std::optional(real) : std::nullopt;
}

}  // namespace

absl::StatusOr<std::string> ValidateCudnn(int loaded, const std::string& built_with) {
  std::string version = CudnnVersionOf(loaded);
  if (AcceptsCudnn(built_with, version)) return version;
  return BuildFailure(absl::StrCat("it finds cuDNN ", version, ", which a build with cuDNN ", built_with,
                                   " refuses at its first convolution"));
}

absl::Status ValidateLibraryGpuCode(const fs::path& library, const v1::Spec& spec) {
  const std::string name = library.filename().string().substr(0, library.filename().string().find('.'));
  GpuCodes codes;
  for (const fs::path& part : ListOrEmpty(library.parent_path())) {
    if (std::error_code error; !part.filename().string().starts_with(name) || fs::is_symlink(part, error)) continue;
    const absl::StatusOr<MappedFile> file = MappedFile::Open(part);
    if (!file.ok()) continue;
    for (v1::GpuCode& group : FindGpuCode("", file->bytes()).value_or(std::vector<v1::GpuCode>())) {
      if (!group.empty()) *codes.Add() = std::move(group);
    }
  }
  for (const std::string& text : spec.caps()) {
    const Capability gpu{Capability::Parse(text).value_or(Capability()).number};
    // These libraries choose among kernels that are each for one generation, so any code for the GPU counts.
    if (codes.empty() || HasAnyCodeFor(codes, gpu)) continue;
    return BuildFailure(absl::StrCat("the ", PrintableLine(library.filename().string()),
                                     " that it finds has no code for capability ", gpu.Dotted(), ", only ",
                                     absl::StrJoin(AllTargets(codes), ", ")));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CheckLibraries(StepSandbox& sandbox, const v1::Spec& spec, const v1::Requirements& found,
                                           const Environment& environment, bool from_pip) {
  std::set<std::string> names(found.opened_libraries().begin(), found.opened_libraries().end());
  names.insert(spec.cuda_runtime().libraries().begin(), spec.cuda_runtime().libraries().end());
  std::vector<std::string> arguments = {spec.module()};
  absl::c_copy(names, std::back_inserter(arguments));
  std::string output;
  RETURN_IF_ERROR(RunCheckScript(sandbox, CheckScript("open_libraries.py", arguments), environment, output));

  bool saw_gpu_code = true;
  for (const std::string& name : names) {
    const absl::StatusOr<std::string> path = ReportedValue(output, "opened " + name);
    if (!path.ok()) {
      const std::string why =
          absl::StrCat("it cannot open ", name, ": ", ReportedValue(output, "missing " + name).value_or(""));
      return from_pip ? BuildFailure(why) : absl::UnimplementedError("with the toolchain's CUDA, " + why);
    }
    if (from_pip && !absl::StrContains(*path, "-packages/nvidia/"))
      return BuildFailure(absl::StrCat("it finds ", name, " only at ", *path, ", which its pip line does not bring"));
    const std::optional<fs::path> file = OnHost(sandbox.layout(), *path);
    saw_gpu_code &= file.has_value();
    if (file) RETURN_IF_ERROR(ValidateLibraryGpuCode(*file, spec));
  }
  std::string cudnn;
  if (int loaded = 0; absl::SimpleAtoi(ReportedValue(output, "cudnn").value_or(""), &loaded)) {
    ASSIGN_OR_RETURN(cudnn, ValidateCudnn(loaded, IsImport(spec) ? found.cudnn() : spec.cudnn()));
  }
  return absl::StrCat("its ", names.size(), " CUDA libraries were opened ",
                      from_pip ? "from NVIDIA's pip packages, with no variable set"
                               : "from the toolchain, which stands for the machine",
                      cudnn.empty() ? "" : "; it accepts their cuDNN ", cudnn,
                      saw_gpu_code ? "; they have code for its GPUs" : "");
}

}  // namespace wheelfarm
