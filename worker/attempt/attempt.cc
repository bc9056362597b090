#include "worker/attempt/attempt.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/diagnoser.h"
#include "common/machine/probe.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/job_kind.h"
#include "common/spec/resources.h"
#include "worker/attempt/attempt_client.h"
#include "worker/attempt/attempt_log.h"
#include "worker/attempt/sandbox_options.h"
#include "worker/attempt/toolchain_export.h"
#include "worker/attempt/wheel_label.h"
#include "worker/build/build.h"
#include "worker/local_store/failed_attempts.h"
#include "worker/toolchain/assemble.h"

namespace wheelfarm {
namespace {

// A failure with less than this much free disk is blamed on the disk.
constexpr int64_t kFullDiskMb = 100;
constexpr const char* kDiskFull = "disk-full";

JobKind KindOfAssignment(const v1::Assignment& assignment) {
  if (assignment.only_gpu_check()) return JobKind::kGpuCheck;
  if (assignment.preflight()) return JobKind::kPreflight;
  return IsImport(assignment.spec()) ? JobKind::kImport : JobKind::kBuild;
}

// Does the work of a job. It creates the parts that the job needs, and gives each of them its dependencies.
class JobRunner {
 public:
  JobRunner(const v1::Assignment& assignment, const WorkerSetup& setup, CoordinatorClient& client,
            const fs::path& directory, const TaskControl& task)
      : assignment_(assignment),
        spec_(assignment.spec()),
        setup_(setup),
        directory_(directory),
        task_(task),
        client_(client, assignment.attempt_id(), task.stop),
        sandboxes_(SandboxOptionsFor(assignment, setup, directory), task),
        layers_(client_, setup.store, input(), sandboxes_.options().disk_limit_mb, task),
        assembler_(setup.config, layers_, sandboxes_, task),
        cache_([this] { return TakeFingerprint(); }, std::bind_front(&AttemptClient::OpenCache, &client_), directory,
               task) {}

  // Sets the report and the requirements of `result`, if the job gets as far as its checks.
  absl::Status Run(DiskManager& disk_manager, v1::FinishAttemptRequest& result) {
    RETURN_IF_ERROR(PrepareToolchain(disk_manager));
    switch (KindOfAssignment(assignment_)) {
      case JobKind::kPreflight:
        RETURN_IF_ERROR(FetchInputs());
        return NewBuilder().Preflight();
      case JobKind::kGpuCheck:
        return Verify(FetchStoredWheel(), &WheelVerifier::VerifyOnGpu, result);
      case JobKind::kImport:
        return Verify(assignment_.has_kept_wheel() ? FetchStoredWheel() : ImportWheel(), &WheelVerifier::VerifyAll,
                      result);
      case JobKind::kBuild:
        break;
    }
    return Verify(assignment_.has_kept_wheel() ? FetchStoredWheel() : BuildWheel(), &WheelVerifier::VerifyAll, result);
  }

  const v1::BuildProfile& profile() const { return profile_; }

  worker::FailedStep LastStep() const {
    worker::FailedStep step = sandboxes_.last_step();
    for (const LocalStore::Item& layer : toolchain_.layers) step.add_layers(layer.digest);
    return step;
  }

 private:
  fs::path input() const { return sandboxes_.options().input(); }
  fs::path unlabelled_wheel() const { return directory_ / "unlabelled.whl"; }

  absl::Status PrepareToolchain(DiskManager& disk_manager) {
    task_.log.StartStep("toolchain", absl::StrCat("'", assignment_.supply().root().name(), "'"));
    // The store may have this job's layers, so nothing is evicted from it until they are pinned.
    disk_manager.FreeSpace(assignment_.needs().disk_mb(), /*from_store=*/false);
    ASSIGN_OR_RETURN(toolchain_, assembler_.Assemble(assignment_.supply(), spec_, assignment_.needs()));
    disk_manager.FreeSpace(assignment_.needs().disk_mb(), /*from_store=*/true);
    record_.set_worker_version(WHEELFARM_VERSION);
    *record_.mutable_toolchain() = toolchain_.description;
    record_.mutable_layers()->Assign(toolchain_.layer_records.begin(), toolchain_.layer_records.end());
    record_.set_commit(toolchain_.commit);
    return WriteFile(input() / kConstraintsName, absl::StrJoin(spec_.pip_constraints(), "\n") + "\n");
  }

  absl::StatusOr<std::string> TakeFingerprint() const {
    ASSIGN_OR_RETURN(std::string fingerprint, assembler_.Fingerprint(toolchain_, spec_));
    RememberToolchain(setup_, fingerprint, assignment_, toolchain_.layer_records)
        .IgnoreError();  // Only an export needs it.
    return fingerprint;
  }

  absl::Status FetchInputs() const {
    for (const std::string& sha256 : StoredInputs(spec_)) RETURN_IF_ERROR(layers_.AddSourceToInput(sha256));
    return absl::OkStatus();
  }

  WheelBuilder NewBuilder() {
    int parallel_jobs = MaxParallelCompiles(assignment_.share(), assignment_.needs());
    if (assignment_.most_parallel_jobs() > 0) parallel_jobs = std::min(parallel_jobs, assignment_.most_parallel_jobs());
    v1::Progress progress = task_.log.progress();
    progress.set_parallel_jobs(parallel_jobs);
    task_.log.SetProgress(progress);
    return {spec_, toolchain_, parallel_jobs, cache_, layers_, sandboxes_, task_.log, record_, profile_};
  }

  absl::StatusOr<WheelUnderTest> BuildWheel() {
    RETURN_IF_ERROR(FetchInputs());
    RETURN_IF_ERROR(NewBuilder().Build(unlabelled_wheel()));
    return LabelAndUpload();
  }

  absl::StatusOr<WheelUnderTest> ImportWheel() {
    RETURN_IF_ERROR(client_.DownloadSource(spec_.source().wheel_sha256(), unlabelled_wheel()));
    return LabelAndUpload();
  }

  // Even a malformed wheel is uploaded, so that its user can examine it.
  absl::StatusOr<WheelUnderTest> LabelAndUpload() {
    task_.log.StartStep("upload", "inspecting the wheel, and labelling it " + assignment_.variant());
    fs::path path = unlabelled_wheel();
    // Inspection comes first, since labelling rewrites a part of RECORD.
    ASSIGN_OR_RETURN(WheelUnderTest wheel, InspectForChecks(path, *setup_.catalog, directory_, task_.stop));
    std::string glibc;
    if (wheel.inspection.ok()) {
      const v1::Requirements& needs = wheel.inspection->requirements();
      glibc = needs.glibc();
      ASSIGN_OR_RETURN(wheel.info, LabelWheel(path, wheel.info, needs, assignment_, toolchain_.resolved.glibc));
      path = input() / wheel.info.Filename();
      RETURN_IF_ERROR(Rename(unlabelled_wheel(), path));
    }
    RETURN_IF_ERROR(client_.StoreWheel(path, glibc, record_));
    return wheel;
  }

  absl::StatusOr<WheelUnderTest> FetchStoredWheel() {
    task_.log.StartStep(kVerifyStep, "taking the kept wheel, so that nothing is compiled");
    const fs::path path = directory_ / "kept.whl";
    RETURN_IF_ERROR(client_.DownloadSource(assignment_.kept_wheel().file().sha256(), path));
    ASSIGN_OR_RETURN(WheelUnderTest wheel, InspectForChecks(path, *setup_.catalog, directory_, task_.stop));
    if (wheel.inspection.ok()) RETURN_IF_ERROR(Rename(path, input() / wheel.info.Filename()));
    return wheel;
  }

  absl::Status Verify(const absl::StatusOr<WheelUnderTest>& wheel, absl::Status (WheelVerifier::*checks)(),
                      v1::FinishAttemptRequest& result) {
    RETURN_IF_ERROR(wheel.status());
    if (wheel->inspection.ok()) *result.mutable_requirements() = wheel->inspection->requirements();
    // The test is fetched only now, since it may have changed during a build of hours.
    ASSIGN_OR_RETURN(const v1::LabTest lab_test, client_.GetLabTest());
    WheelVerifier verifier(*wheel, spec_, lab_test, toolchain_, *setup_.catalog, setup_.config.qemu, layers_,
                           sandboxes_, task_);
    absl::Status status = (verifier.*checks)();
    *result.mutable_report() = verifier.report();
    return status;
  }

  const v1::Assignment& assignment_;
  const v1::Spec& spec_;
  const WorkerSetup& setup_;
  const fs::path directory_;
  const TaskControl task_;
  AttemptClient client_;
  SandboxFactory sandboxes_;
  const LayerClient layers_;
  const ToolchainAssembler assembler_;
  AssembledToolchain toolchain_;
  v1::BuildRecord record_;
  v1::BuildProfile profile_;
  // Its destructor delivers the spooled uploads. That must come before the report, which revokes its credential.
  CacheSession cache_;
};

// Gives a job its directory and its log, and reports how it ended.
class AttemptRunner {
 public:
  AttemptRunner(const v1::Assignment& assignment, const WorkerSetup& setup, DiskManager& disk_manager,
                CoordinatorClient& client, const CancellationToken& stop)
      : assignment_(assignment),
        setup_(setup),
        disk_manager_(disk_manager),
        directory_(AttemptDirectory(setup.work_directory, assignment.job_id(), assignment.attempt_number())),
        client_(client),
        stop_(stop) {
    result_.set_attempt_id(assignment.attempt_id());
  }

  v1::Attempt::State Run() {
    SetOutcome(RunWithLog());
    // This comes before the report, so that a debug shell can be opened as soon as the failure is known.
    const bool retained =
        result_.state() == v1::Attempt::FAILED && CanRetain() && FailedAttempt::Retain(directory_, last_step_).ok();
    if (const absl::Status status = Report(); absl::IsInvalidArgument(status)) {
      SetOutcome(BuildFailure(absl::StrCat("the coordinator did not take the wheel: ", status.message())));
      Report().IgnoreError();
    }
    if (const absl::Status removed = retained ? absl::OkStatus() : RemoveTree(directory_); !removed.ok())
      spdlog::warn("{}", removed.ToString());
    disk_manager_.Sweep();
    return result_.state();
  }

 private:
  absl::Status RunWithLog() {
    RETURN_IF_ERROR(RemoveTree(directory_));
    RETURN_IF_ERROR(MakeDirectories(directory_ / "input"));
    ASSIGN_OR_RETURN(Fd file, OpenFile(directory_ / "log", O_RDWR | O_CREAT | O_EXCL));
    AttemptLog log(std::move(file), setup_.config.log_limit_mb, assignment_.attempt_id(), client_, stop_);
    absl::Status status = RunJob(log);
    if (IsBuildFailure(status) && CanRetain()) {
      log.Print(absl::StrCat("for ", absl::FormatDuration(setup_.config.keep_failed),
                             ", this opens a shell in the sandbox, on this worker: ",
                             ShellCommand({"wheelfarm-worker", "--state", setup_.work_directory.parent_path(),
                                           "--shell", std::to_string(assignment_.job_id())})));
    }
    // The failure comes last, since a diagnosis falls back on the last line.
    if (!status.ok()) log.Print(status.message());
    for (const FailureCause& cause : log.causes()) status = WithCause(status, cause);
    *result_.mutable_progress() = log.progress();
    return status;
  }

  absl::Status RunJob(TaskLog& log) {
    JobRunner job(assignment_, setup_, client_, directory_, {log, stop_, SteadyNow() + setup_.config.wall_time});
    absl::Status status = job.Run(disk_manager_, result_);
    last_step_ = job.LastStep();
    *result_.mutable_profile() = job.profile();
    return status;
  }

  bool IsDiskFull() const { return FreeDiskMb(setup_.work_directory) < kFullDiskMb; }

  bool CanRetain() const {
    return setup_.config.keep_failed > absl::ZeroDuration() && !last_step_.name().empty() && !IsDiskFull();
  }

  void SetOutcome(const absl::Status& status) {
    result_.set_failure(PrintableLine(status.message()));
    if (status.ok()) {
      result_.set_state(v1::Attempt::SUCCEEDED);
    } else if (IsInterruption(status)) {
      result_.set_state(v1::Attempt::CANCELLED);
    } else if (IsDiskFull()) {
      result_.set_state(v1::Attempt::FAILED);
      result_.set_failure("the worker's disk is full; " + result_.failure());
      Diagnose(status);
      if (result_.diagnosis().cause() != kDiskFull) DiagnoseFullDisk();
    } else {
      result_.set_state(IsBuildFailure(status) ? v1::Attempt::FAILED : v1::Attempt::WORKER_FAULT);
      Diagnose(status);
    }
  }

  void Diagnose(const absl::Status& failure) {
    if (const absl::StatusOr<Fd> log = OpenFile(directory_ / "log", O_RDONLY); log.ok()) {
      *result_.mutable_diagnosis() =
          DiagnoseFailure(*log, CausesOf(failure), *setup_.diagnosis_rules, stop_).value_or(v1::Diagnosis());
      InsertJobId(assignment_.job_id(), *result_.mutable_diagnosis());
    }
  }

  // On a full disk, the lines that would say so may not have reached the log.
  void DiagnoseFullDisk() {
    v1::Diagnosis& diagnosis = *result_.mutable_diagnosis();
    diagnosis.set_cause(kDiskFull);
    diagnosis.set_retry(kRetryElsewhere);
    diagnosis.set_summary("The disk that holds the worker's state is full.");
    diagnosis.set_fix("Free space there, or give the worker a --state on a larger volume.");
  }

  // Only an answer from the coordinator, or `stop`, ends this. The worker renews the lease meanwhile.
  absl::Status Report() {
    // Slurm ends an allocation by signalling all its processes, so a step may fail just before the worker hears of it.
    if (result_.state() != v1::Attempt::SUCCEEDED && !GetEnv("SLURM_JOB_ID").empty()) stop_.Wait(absl::Seconds(2));
    while (!stop_.cancelled() && result_.state() != v1::Attempt::CANCELLED) {
      absl::Status status = RetryUntilStopped(stop_, [&] { return client_.FinishAttempt(result_, stop_); });
      if (status.ok() || absl::IsAborted(status) || absl::IsInvalidArgument(status) || absl::IsCancelled(status))
        return status;
      spdlog::warn("cannot report on job {}: {}", assignment_.job_id(), status.ToString());
      stop_.Wait(absl::Seconds(10));
    }
    return absl::CancelledError("stopped");
  }

  const v1::Assignment& assignment_;
  const WorkerSetup& setup_;
  DiskManager& disk_manager_;
  const fs::path directory_;
  CoordinatorClient& client_;
  const CancellationToken& stop_;
  v1::FinishAttemptRequest result_;
  worker::FailedStep last_step_;
};

}  // namespace

v1::Attempt::State RunAttempt(const v1::Assignment& assignment, const WorkerSetup& setup, DiskManager& disk_manager,
                              CoordinatorClient& client, const CancellationToken& stop) {
  return AttemptRunner(assignment, setup, disk_manager, client, stop).Run();
}

}  // namespace wheelfarm
