#include "worker/verify/verify.h"

#include <absl/strings/str_cat.h>

#include <random>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/configure.h"
#include "common/spec/identity.h"
#include "common/wheel/report.h"
#include "worker/verify/install.h"
#include "worker/verify/smoke_test.h"

namespace wheelfarm {
namespace {

// A fault of the worker's proves nothing about the wheel, so it leaves the check unrecorded.
absl::Status Record(const char* name, const absl::StatusOr<std::string>& outcome, const AttemptContext& context,
                    v1::Report& report) {
  if (!outcome.ok() && !IsBuildFailure(outcome.status()) && !absl::IsInvalidArgument(outcome.status()))
    return outcome.status();
  v1::Check& check = *report.add_checks();
  check.set_name(name);
  check.set_result(outcome.ok() ? v1::Check::PASSED : v1::Check::FAILED);
  check.set_detail(PrintableLine(outcome.ok() ? *outcome : outcome.status().message()));
  context.log.Note(absl::StrCat("check ", name, outcome.ok() ? " passed: " : " failed: ", check.detail()));
  return outcome.ok() ? absl::OkStatus() : BuildFailure(CheckProven(report).message());
}

void RecordNotRun(const char* name, const char* reason, v1::Report& report) {
  v1::Check& check = *report.add_checks();
  check.set_name(name);
  check.set_result(v1::Check::NOT_RUN);
  check.set_detail(reason);
}

absl::StatusOr<std::string> Label(const AttemptContext& context, const fs::path& wheel, WheelInfo& info) {
  const v1::Assignment& assignment = context.assignment;
  ASSIGN_OR_RETURN(info, RelabelWheel(wheel, assignment.variant(), BuildTag(assignment.build_number())));
  RETURN_IF_ERROR(CheckMatchesSpec(info, assignment.spec()));
  std::error_code error;
  fs::rename(wheel, context.input() / info.Filename(), error);
  if (error) return SystemError(error.value(), "cannot rename the wheel");
  return absl::StrCat(assignment.spec().source().custom() ? "its name and tags" : "its name, version and tags",
                      " are the spec's; its machine code was not inspected");
}

absl::StatusOr<fs::path> RunChecks(const AttemptContext& context, const ProbedToolchain& toolchain,
                                   const fs::path& wheel, v1::Report& report) {
  const v1::Spec& spec = context.assignment.spec();
  context.log.StartStep(kVerifyStep, "labelling the wheel " + context.assignment.variant());
  WheelInfo info;
  RETURN_IF_ERROR(Record(kContentsCheck, Label(context, wheel, info), context, report));

  ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox,
                   LoggedSandbox::ForJob(context, toolchain.layout, kVerifyStep));
  sandbox->TakeCacheListener();
  RETURN_IF_ERROR(Record(kInstallCheck, InstallWheel(context, toolchain.site, *sandbox, info), context, report));

  Environment environment;
  if (spec.recipe().libcuda_stub()) {
    RETURN_IF_ERROR(sandbox->Run(LibcudaStubStep(kVerifyStep, toolchain.site)));
    environment["LD_LIBRARY_PATH"] = StubLibraryPath(toolchain.site);
  }
  const MatmulProblem problem = MatmulProblem::FromSeed(std::random_device()());
  std::string output;
  const absl::Status ran = sandbox->Run({kVerifyStep,
                                         {kEnvironmentPython, "-E", "-s", fs::path(kScriptDirectory) / "smoke_test.py",
                                          spec.module(), problem.left_json, problem.right_json}},
                                        environment, &output);
  // Where the script fell silent, the way that it ended is the reason.
  const auto explained = [&](absl::StatusOr<std::string> verdict) -> absl::StatusOr<std::string> {
    if (!absl::IsNotFound(verdict.status())) return verdict;
    return ran.ok() ? BuildFailure(verdict.status().message()) : ran;
  };
  RETURN_IF_ERROR(Record(kImportCheck, explained(JudgeImport(output, spec)), context, report));
  RETURN_IF_ERROR(Record(kMatmulCheck, ran.ok() ? explained(JudgeProduct(output, problem)) : ran, context, report));
  return context.input() / info.Filename();
}

}  // namespace

absl::StatusOr<fs::path> LabelAndVerify(const AttemptContext& context, const ProbedToolchain& toolchain,
                                        const fs::path& wheel, v1::Report& report) {
  absl::StatusOr<fs::path> proven = RunChecks(context, toolchain, wheel, report);
  const char* reason = IsBuildFailure(proven.status()) ? "an earlier check failed" : "the worker could not go on";
  for (std::size_t i = report.checks_size(); i < kRequiredChecks.size(); ++i)
    RecordNotRun(kRequiredChecks.at(i), reason, report);
  const v1::Spec& spec = context.assignment.spec();
  if (!spec.cuda().empty() || IsImport(spec)) RecordNotRun(kGpuCheck, "the farm checks wheels on the CPU only", report);
  return proven;
}

}  // namespace wheelfarm
