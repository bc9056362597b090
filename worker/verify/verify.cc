#include "worker/verify/verify.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/spec/identity.h"
#include "worker/verify/check_scripts.h"
#include "worker/verify/contents.h"
#include "worker/verify/emulation.h"
#include "worker/verify/gpu_check.h"
#include "worker/verify/library_check.h"

namespace wheelfarm {

absl::Status WheelVerifier::VerifyAll() {
  task_.log.StartStep(kVerifyStep, wheel_.inspection.ok() ? wheel_.info.Filename() : "a malformed wheel");
  absl::Status status = RunCpuChecks();
  if (status.ok() && !spec_.caps().empty()) {
    // If the GPU check cannot run here, the farm runs it later on another worker.
    if (absl::Status gpu = RunGpuCheck(); IsBuildFailure(gpu) || IsInterruption(gpu)) status = std::move(gpu);
  }
  const char* reason = FailedCheck(report_) != nullptr ? "an earlier check failed" : "an earlier check could not run";
  for (const char* name : ChecksFor(spec_)) {
    if (FindCheck(report_, name) == nullptr) AddToReport(name, v1::Check::NOT_RUN, reason);
  }
  if (!lab_test_.name().empty() && FindCheck(report_, kLabCheck) == nullptr)
    AddToReport(kLabCheck, v1::Check::NOT_RUN, reason);
  return status;
}

absl::Status WheelVerifier::VerifyOnGpu() {
  absl::Status installed = Install().status();
  if (IsInterruption(installed)) return installed;
  // The wheel has been installed before, so a failure to install it now is not held against it.
  const absl::Status status =
      installed.ok() ? RunGpuCheck() : Record(kGpuCheck, absl::InternalError(PublicReason(spec_, installed)));
  return IsInterruption(status) ? status : AsBuildFailure(status);
}

absl::Status WheelVerifier::RunCpuChecks() {
  const absl::StatusOr<std::string> contents =
      wheel_.inspection.ok() ? ValidateContents(wheel_.info, *wheel_.inspection, spec_) : wheel_.inspection.status();
  RETURN_IF_ERROR(Record(kContentsCheck, contents.ok() ? contents : BuildFailure(contents.status().message())));
  RETURN_IF_ERROR(Record(kInstallCheck, Install()));

  Environment environment;
  if (spec_.recipe().libcuda_stub()) {
    const absl::Status stub = sandbox_->Run(LibcudaStubStep(kVerifyStep, toolchain_.resolved));
    if (!stub.ok()) return Record(kImportCheck, AsWorkerFault(stub));
    environment["LD_LIBRARY_PATH"] = StubLibraryPath(toolchain_.resolved);
  } else if (const std::string cuda = CudaLibraryPath(toolchain_.resolved);
             !spec_.cuda().empty() && !cuda.empty() && !HasCudaFromPip()) {
    environment["LD_LIBRARY_PATH"] = cuda.substr(1);
  }
  const SmokeRun native(*sandbox_, spec_, "cpu", environment);
  RETURN_IF_ERROR(Record(kImportCheck, UnlessBeyondLimits(native.Import())));
  RETURN_IF_ERROR(Record(kMatmulCheck, native.Product()));
  if (spec_.recipe().keras())
    RETURN_IF_ERROR(Record(kModelCheck, UnlessBeyondLimits(CheckModel(*sandbox_, spec_, environment))));
  if (!spec_.cuda_runtime().libraries().empty()) {
    const absl::Status opened =
        Record(kLibrariesCheck,
               CheckLibraries(*sandbox_, spec_, wheel_.inspection->requirements(), environment, HasCudaFromPip()));
    if (!absl::IsUnimplemented(opened)) RETURN_IF_ERROR(opened);
  }
  const absl::Status emulated =
      Record(kEmulationCheck, CheckUnderEmulation(*sandbox_, spec_, catalog_, environment, native));
  if (!absl::IsUnimplemented(emulated)) RETURN_IF_ERROR(emulated);
  if (lab_test_.name().empty()) return absl::OkStatus();
  return Record(kLabCheck, RunLabTest(*sandbox_, sandboxes_.options().input(), lab_test_, spec_, environment));
}

absl::Status WheelVerifier::RunGpuCheck() {
  sandbox_.reset();
  return Record(kGpuCheck, CheckOnGpu(spec_, toolchain_, HasCudaFromPip(), catalog_, sandboxes_, task_));
}

absl::StatusOr<std::string> WheelVerifier::Install() {
  RETURN_IF_ERROR(wheel_.inspection.status());
  SandboxLayout layout = toolchain_.layout;
  if (!qemu_.empty()) layout.read_only[kQemuPath] = qemu_;
  ASSIGN_OR_RETURN(sandbox_, sandboxes_.StartForTaskCode(layout, kVerifyStep));
  sandbox_->TakeCacheListeners();
  ASSIGN_OR_RETURN(installation_, InstallWheel(wheel_.info, spec_, toolchain_, *sandbox_, layers_, task_.log));
  return installation_.description;
}

// Only a build failure counts against the wheel. Any other error means that the check could not run.
absl::Status WheelVerifier::Record(const char* name, const absl::StatusOr<std::string>& outcome) {
  const absl::Status& status = outcome.status();
  if (IsInterruption(status)) return status;
  const v1::Check::Result result = status.ok()              ? v1::Check::PASSED
                                   : IsBuildFailure(status) ? v1::Check::FAILED
                                                            : v1::Check::NOT_RUN;
  const std::string detail = PrintableLine(status.ok() ? *outcome : status.message());
  AddToReport(name, result, detail);
  task_.log.Print(absl::StrCat("check ", name, " ", FormatEnumName(v1::Check::Result_Name(result)), ": ", detail));
  if (status.ok()) return status;
  if (IsBuildFailure(status))
    return WithCause(BuildFailure(absl::StrCat("the ", name, " check failed: ", detail)),
                     {FailureCause::kCheckFailed, {name}});
  return WithCause({status.code(), absl::StrCat("the ", name, " check could not run: ", detail)},
                   {FailureCause::kCheckNotRun, {name}});
}

void WheelVerifier::AddToReport(const char* name, v1::Check::Result result, const std::string& detail) {
  v1::Check& check = *report_.add_checks();
  check.set_name(name);
  check.set_result(result);
  check.set_detail(detail);
}

// A failure with dependencies beyond the release's limits does not show that the wheel is at fault.
absl::StatusOr<std::string> WheelVerifier::UnlessBeyondLimits(absl::StatusOr<std::string> outcome) const {
  if (!IsBuildFailure(outcome.status()) || installation_.beyond_limits.empty()) return outcome;
  return absl::InternalError(absl::StrCat(
      outcome.status().message(),
      "; but that was with dependencies beyond its limits, since pip got no others: ", installation_.beyond_limits));
}

// If pip brings CUDA, the checks get nothing of the toolchain's CUDA, which the wheel's users will not have.
bool WheelVerifier::HasCudaFromPip() const {
  return !spec_.cuda_runtime().packages().empty() && !ExtraToInstall(wheel_.info, spec_).empty();
}

}  // namespace wheelfarm
