#include "worker/attempt/wheel_label.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/inspect/inspect.h"
#include "common/spec/identity.h"
#include "worker/verify/contents.h"

namespace wheelfarm {
namespace {

// Makes the wheel's extra bring the CUDA of its spec, and makes the wheel find that.
absl::Status AddCudaPackages(const v1::Spec& spec, WheelLabel& label) {
  const v1::CudaRuntime& runtime = spec.cuda_runtime();
  if (runtime.packages().empty()) return absl::OkStatus();
  label.extra = spec.pip_extra();
  label.extra_packages = {runtime.packages().begin(), runtime.packages().end()};
  // Every release imports this module before its compiled code.
  label.patched_member = "/python/platform/self_check.py";
  // cuSPARSE links to the first of these libraries, cuDNN opens the second, and the profiler opens the third.
  const std::string major = VersionPrefix(spec.cuda(), 1);
  std::string names = absl::StrCat("libnvJitLink.so.", major, " libnvrtc.so.", major, "* libcupti.so.", major, "* ",
                                   absl::StrJoin(runtime.libraries(), " "));
  // This part of cuDNN looks for a libnvrtc.so that pip's package lacks. If cuDNN itself loads the part, it treats that
  // as an error and aborts.
  if (absl::StrContains(names, "libcudnn.so.8")) names += " libcudnn_cnn_infer.so.8";
  ASSIGN_OR_RETURN(const std::string loader, ReadFile(DataDirectory() / "scripts/find_cuda.py"));
  label.appended_code = absl::StrCat(loader, "\n\n_wheelfarm_find_cuda(\"", absl::CEscape(names), "\")\n");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<WheelUnderTest> InspectForChecks(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                                const CancellationToken& stop) {
  WheelUnderTest wheel{.inspection = InspectWheel(path, catalog, scratch, stop)};
  if (absl::IsInvalidArgument(wheel.inspection.status())) return wheel;
  RETURN_IF_ERROR(wheel.inspection.status());
  ASSIGN_OR_RETURN(WheelFile file, WheelFile::Open(path));
  wheel.info = std::move(file.info);
  return wheel;
}

absl::StatusOr<WheelInfo> LabelWheel(const fs::path& path, const WheelInfo& info, const v1::Requirements& needs,
                                     const v1::Assignment& assignment, const std::string& toolchain_glibc) {
  WheelLabel label{assignment.variant(), BuildTag(assignment.build_number()),
                   CorrectedPlatformTag(info, needs, toolchain_glibc)};
  RETURN_IF_ERROR(AddCudaPackages(assignment.spec(), label));
  // A machine's index offers release builds, and has no pip line that could carry these.
  if (IsReleaseBuild(assignment.spec())) label.requirements = RequirementsToDeclare(info, assignment.spec());
  return RelabelWheel(path, label);
}

}  // namespace wheelfarm
