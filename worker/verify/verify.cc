#include "worker/verify/verify.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/spec/identity.h"
#include "worker/verify/contents.h"
#include "worker/verify/emulation.h"
#include "worker/verify/gpu_check.h"
#include "worker/verify/install.h"
#include "worker/verify/library_check.h"
#include "worker/verify/model_check.h"

namespace wheelfarm {
namespace {

bool IsInterruption(const absl::Status& status) { return absl::IsCancelled(status) || absl::IsAborted(status); }

class Checks {
 public:
  Checks(const AttemptContext& context, const ProbedToolchain& toolchain, const Candidate& wheel, v1::Report& report)
      : context_(context), toolchain_(toolchain), wheel_(wheel), report_(report) {}

  absl::Status OnCpu() {
    const v1::Spec& spec = context_.assignment.spec();
    const absl::StatusOr<std::string> contents =
        wheel_.inspection.ok() ? JudgeContents(wheel_.info, *wheel_.inspection, spec) : wheel_.inspection.status();
    RETURN_IF_ERROR(Record(kContentsCheck, contents.ok() ? contents : BuildFailure(contents.status().message())));
    RETURN_IF_ERROR(Record(kInstallCheck, Install()));

    Environment environment;
    if (spec.recipe().libcuda_stub()) {
      const absl::Status stub = sandbox_->Run(LibcudaStubStep(kVerifyStep, toolchain_.site));
      if (!stub.ok()) return Record(kImportCheck, IsBuildFailure(stub) ? absl::InternalError(stub.message()) : stub);
      environment["LD_LIBRARY_PATH"] = StubLibraryPath(toolchain_.site);
    } else if (const std::string cuda = CudaLibraryPath(toolchain_.site);
               !spec.cuda().empty() && !cuda.empty() && !HasCudaFromPip()) {
      environment["LD_LIBRARY_PATH"] = cuda.substr(1);
    }
    const SmokeRun native(*sandbox_, spec, "cpu", environment);
    RETURN_IF_ERROR(Record(kImportCheck, UnlessBeyondLimits(native.Import())));
    RETURN_IF_ERROR(Record(kMatmulCheck, native.Product()));
    if (spec.recipe().keras())
      RETURN_IF_ERROR(Record(kModelCheck, UnlessBeyondLimits(CheckModel(*sandbox_, spec, environment))));
    if (!spec.cuda_runtime().libraries().empty()) {
      const absl::Status opened =
          Record(kLibrariesCheck,
                 CheckLibraries(*sandbox_, spec, wheel_.inspection->requirements(), environment, HasCudaFromPip()));
      if (!absl::IsUnimplemented(opened)) RETURN_IF_ERROR(opened);
    }
    const absl::Status emulated =
        Record(kEmulationCheck, CheckUnderEmulation(context_, *sandbox_, environment, native));
    return absl::IsUnimplemented(emulated) ? absl::OkStatus() : emulated;
  }

  absl::StatusOr<std::string> Install() {
    RETURN_IF_ERROR(wheel_.inspection.status());
    SandboxLayout layout = toolchain_.layout;
    if (!context_.setup.config.qemu.empty()) layout.read_only[kQemuPath] = context_.setup.config.qemu;
    ASSIGN_OR_RETURN(sandbox_, LoggedSandbox::ForJob(context_, layout, kVerifyStep));
    sandbox_->TakeCacheListener();
    ASSIGN_OR_RETURN(installation_, InstallWheel(context_, toolchain_.site, *sandbox_, wheel_.info));
    return installation_.how;
  }

  absl::Status OnGpu() {
    sandbox_.reset();
    return Record(kGpuCheck, CheckOnGpu(context_, toolchain_, HasCudaFromPip()));
  }

  // Only a build failure is held against the wheel.
  absl::Status Record(const char* name, const absl::StatusOr<std::string>& outcome) {
    const absl::Status& status = outcome.status();
    if (IsInterruption(status)) return status;
    const v1::Check::Result result = status.ok()              ? v1::Check::PASSED
                                     : IsBuildFailure(status) ? v1::Check::FAILED
                                                              : v1::Check::NOT_RUN;
    const std::string detail = PrintableLine(status.ok() ? *outcome : status.message());
    Add(name, result, detail);
    context_.log.Note(absl::StrCat("check ", name, " ", EnumWord(v1::Check::Result_Name(result)), ": ", detail));
    if (status.ok()) return status;
    return {status.code(),
            absl::StrCat("the ", name, " check ", IsBuildFailure(status) ? "failed" : "could not run", ": ", detail)};
  }

  void AddTheRestAsNotRun() {
    const char* reason = FailedCheck(report_) != nullptr ? "an earlier check failed" : "an earlier check could not run";
    for (const char* name : ChecksFor(context_.assignment.spec())) {
      if (FindCheck(report_, name) == nullptr) Add(name, v1::Check::NOT_RUN, reason);
    }
  }

 private:
  // A failure with such dependencies does not show the wheel to be at fault.
  absl::StatusOr<std::string> UnlessBeyondLimits(absl::StatusOr<std::string> outcome) const {
    if (!IsBuildFailure(outcome.status()) || installation_.beyond_limits.empty()) return outcome;
    return absl::InternalError(absl::StrCat(
        outcome.status().message(),
        "; but that was with dependencies beyond its limits, since pip got no others: ", installation_.beyond_limits));
  }

  // Then the checks get nothing of the toolchain's CUDA, which its users will not have.
  bool HasCudaFromPip() const {
    const v1::Spec& spec = context_.assignment.spec();
    return !spec.cuda_runtime().packages().empty() && !ExtraToInstall(wheel_.info, spec).empty();
  }

  void Add(const char* name, v1::Check::Result result, const std::string& detail) {
    v1::Check& check = *report_.add_checks();
    check.set_name(name);
    check.set_result(result);
    check.set_detail(detail);
  }

  const AttemptContext& context_;
  const ProbedToolchain& toolchain_;
  const Candidate& wheel_;
  v1::Report& report_;
  std::unique_ptr<LoggedSandbox> sandbox_;
  Installation installation_;
};

}  // namespace

absl::Status Verify(const AttemptContext& context, const ProbedToolchain& toolchain, const Candidate& wheel,
                    v1::Report& report) {
  context.log.StartStep(kVerifyStep, wheel.inspection.ok() ? wheel.info.Filename() : "a malformed wheel");
  Checks checks(context, toolchain, wheel, report);
  absl::Status status = checks.OnCpu();
  if (status.ok() && !context.assignment.spec().caps().empty()) {
    // If it cannot run here, the farm has it run later.
    if (absl::Status gpu = checks.OnGpu(); IsBuildFailure(gpu) || IsInterruption(gpu)) status = std::move(gpu);
  }
  checks.AddTheRestAsNotRun();
  return status;
}

absl::Status VerifyOnGpu(const AttemptContext& context, const ProbedToolchain& toolchain, const Candidate& wheel,
                         v1::Report& report) {
  Checks checks(context, toolchain, wheel, report);
  absl::Status installed = checks.Install().status();
  if (IsInterruption(installed)) return installed;
  // It has been installed before, so a failure now is the worker's.
  absl::Status status =
      installed.ok()
          ? checks.OnGpu()
          : checks.Record(kGpuCheck, absl::InternalError(PublicReason(context.assignment.spec(), installed)));
  return status.ok() || IsInterruption(status) ? status : BuildFailure(status.message());
}

}  // namespace wheelfarm
