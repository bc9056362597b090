#include "worker/task/errors.h"

#include <fcntl.h>

#include "tests/unit/support.h"
#include "worker/attempt/attempt_log.h"
#include "worker/toolchain/download.h"

namespace wheelfarm {
namespace {

TEST(WorkerErrorsTest, ABuildFailureIsKnownByItsClassAndNotByItsCode) {
  const absl::Status failure = BuildFailure("it does not compile");
  const absl::Status lookalike(failure.code(), failure.message());
  EXPECT_TRUE(IsBuildFailure(failure));
  EXPECT_FALSE(IsBuildFailure(lookalike));
  EXPECT_TRUE(IsBuildFailure(AsBuildFailure(lookalike)));
  EXPECT_TRUE(AsBuildFailure(absl::OkStatus()).ok());
}

TEST(WorkerErrorsTest, AWorkerFaultKeepsTheCausesOfTheBuildFailure) {
  const absl::Status fault = AsWorkerFault(WithCause(BuildFailure("no"), {FailureCause::kCheckFailed, {"import"}}));
  EXPECT_TRUE(absl::IsInternal(fault));
  EXPECT_FALSE(IsBuildFailure(fault));
  EXPECT_THAT(FindCause(fault, FailureCause::kCheckFailed).value().details, ElementsAre("import"));
  EXPECT_EQ(AsWorkerFault(absl::CancelledError("stopped")), absl::CancelledError("stopped"));
}

TEST(WorkerErrorsTest, ANewMessageChangesNothingElse) {
  const absl::Status reworded = WithMessage(WithCause(BuildFailure("old"), {FailureCause::kServerFault}), "new");
  EXPECT_EQ(reworded.message(), "new");
  EXPECT_TRUE(IsBuildFailure(reworded));
  EXPECT_EQ(CausesOf(reworded).size(), 1U);
}

TEST(WorkerErrorsTest, CombinedDownloadFailuresKeepOnlyTheCausesOfDownloads) {
  const absl::Status combined =
      CombineDownloadFailures({WithCause(BuildFailure("a"), {FailureCause::kChecksumMismatch}),
                               WithCause(BuildFailure("b"), {FailureCause::kLimitExceeded})});
  EXPECT_EQ(combined.message(), "a; b");
  EXPECT_TRUE(IsBuildFailure(combined));
  EXPECT_THAT(CausesOf(combined), ElementsAre(testing::Field(&FailureCause::kind, FailureCause::kChecksumMismatch)));
}

v1::Diagnosis DiagnoseLog(const std::string& log, const std::vector<FailureCause>& causes) {
  static const DiagnosisRules kRules = Must(DiagnosisRules::Load());
  const TempDirectory directory;
  return Must(
      DiagnoseFailure(Must(OpenFile(directory.Write("log", log), O_RDONLY)), causes, kRules, CancellationToken()));
}

TEST(DiagnoseFailureTest, ACauseGivesTheDiagnosisOfItsMessageHoweverThatIsWorded) {
  const struct {
    FailureCause cause;
    std::string message;
    const char* retry;
  } cases[] = {
      {{FailureCause::kOutOfMemory, {"900 MB"}},
       "the kernel killed a process for lack of memory; the job's limit is 900 MB",
       "fewer-jobs"},
      {{FailureCause::kProcessLimit, {"64"}}, "the sandbox reached its limit of 64 processes and threads", "no"},
      {{FailureCause::kLimitExceeded, {"it ran long", "wall_seconds", "build"}},
       "the build step was stopped: it ran long; raise wall_seconds in the worker's config",
       "no"},
      {{FailureCause::kLayerUnavailable, {"Bazel 4.2"}}, "cannot prepare Bazel 4.2: 404", "elsewhere"},
      {{FailureCause::kChecksumMismatch, {"Bazel 4.2"}}, "cannot prepare Bazel 4.2: Checksum was a but wanted b", "no"},
      {{FailureCause::kServerFault, {"CUDA", "error: 429"}},
       "cannot prepare CUDA: error: 429 (a passing fault, tried 5 times)",
       "same"},
      {{FailureCause::kServerFault, {"CUDA", "error: 503"}},
       "cannot prepare CUDA: error: 503 (a passing fault, tried 5 times)",
       "same"},
      {{FailureCause::kKilled, {"build"}}, "the build step was killed by signal 9: ", "fewer-jobs"},
      {{FailureCause::kIllegalInstruction}, "the build step was killed by an illegal instruction: ", "elsewhere"},
      {{FailureCause::kWrongConfiguration, {"no CUDA"}},
       "configure did not write what the spec asks for: no CUDA",
       "no"},
      {{FailureCause::kFingerprintFailed}, "cannot take the toolchain's fingerprint: no gcc", "elsewhere"},
      {{FailureCause::kCheckFailed, {"import"}}, "the import check failed: no", "no"},
      {{FailureCause::kCheckNotRun, {"install"}}, "the install check could not run: no", "same"},
      {{FailureCause::kCheckNotRun, {"gpu"}}, "the gpu check could not run: no", "elsewhere"},
  };
  for (const auto& c : cases) {
    const std::string log = "wheelfarm: " + c.message + "\n";
    v1::Diagnosis expected = DiagnoseLog(log, {});
    EXPECT_EQ(expected.retry(), c.retry) << c.message;
    EXPECT_EQ(DiagnoseLog(log, {c.cause}).DebugString(), expected.DebugString());
    expected.clear_lines();
    EXPECT_EQ(DiagnoseLog("wheelfarm: other words\n", {c.cause}).DebugString(), expected.DebugString());
  }
}

TEST(DiagnoseFailureTest, AFullDiskInTheLogOutranksAFailedCheck) {
  EXPECT_EQ(DiagnoseLog("OSError: No space left on device\n", {{FailureCause::kCheckFailed, {"install"}}}).cause(),
            "disk-full");
}

}  // namespace
}  // namespace wheelfarm
