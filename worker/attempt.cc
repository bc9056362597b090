#include "worker/attempt.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/explain.h"
#include "common/machine/probe.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/identity.h"
#include "worker/build/build.h"
#include "worker/store/failed_attempts.h"
#include "worker/store/layer_exchange.h"
#include "worker/toolchain/assemble.h"
#include "worker/verify/verify.h"

namespace wheelfarm {
namespace {

// With less than this left, a failed build is put down to the disk.
constexpr int64_t kFullDiskMb = 100;
constexpr const char* kDiskFull = "disk-full";

class AttemptRun {
 public:
  AttemptRun(const v1::Assignment& assignment, const WorkerSetup& setup, Housekeeper& housekeeper,
             CoordinatorLink& link, const CancellationToken& stop)
      : assignment_(assignment),
        setup_(setup),
        housekeeper_(housekeeper),
        directory_(AttemptDirectory(setup.work_directory, assignment.job_id(), assignment.attempt_number())),
        link_(link),
        stop_(stop) {
    result_.set_attempt_id(assignment.attempt_id());
    record_.set_worker_version(WHEELFARM_VERSION);
  }

  v1::Attempt::State Run() {
    Conclude(WorkWithLog());
    // Before the report, so that the shell can be opened as soon as the failure is known.
    const bool kept = IsWorthKeeping() && FailedAttempt::Keep(directory_, last_step_).ok();
    if (const absl::Status status = Report(); absl::IsInvalidArgument(status)) {
      Conclude(BuildFailure(absl::StrCat("the coordinator did not take the wheel: ", status.message())));
      Report().IgnoreError();
    }
    if (const absl::Status removed = kept ? absl::OkStatus() : RemoveTree(directory_); !removed.ok())
      spdlog::warn("{}", removed.ToString());
    housekeeper_.MakeRound();
    return result_.state();
  }

 private:
  absl::Status WorkWithLog() {
    RETURN_IF_ERROR(RemoveTree(directory_));
    RETURN_IF_ERROR(MakeDirectories(directory_ / "input"));
    ASSIGN_OR_RETURN(Fd file, OpenFile(directory_ / "log", O_RDWR | O_CREAT | O_EXCL));
    AttemptLog log(std::move(file), setup_.config.log_limit_mb, assignment_.attempt_id(), link_, stop_);
    absl::Status status = Work(log);
    if (IsBuildFailure(status) && CanKeep()) {
      log.Note(absl::StrCat("for ", absl::FormatDuration(setup_.config.keep_failed),
                            ", this opens a shell in the sandbox, on this worker: ",
                            ShellCommand({"wheelfarm-worker", "--state", setup_.work_directory.parent_path(), "--shell",
                                          std::to_string(assignment_.job_id())})));
    }
    // Last, since a diagnosis falls back on the last line.
    if (!status.ok()) log.Note(status.message());
    *result_.mutable_progress() = log.progress();
    return status;
  }

  absl::Status Work(AttemptLog& log) {
    const AttemptContext context{assignment_, setup_, link_,      directory_, SteadyNow() + setup_.config.wall_time,
                                 log,         stop_,  last_step_, record_};
    log.StartStep("toolchain", absl::StrCat("'", assignment_.supply().root().name(), "'"));
    // The shelf may have this job's layers, so it gives up room only once they are held.
    housekeeper_.MakeRoom(assignment_.needs().disk_mb(), /*from_shelf=*/false);
    ASSIGN_OR_RETURN(const AssembledToolchain toolchain, AssembleToolchain(context));
    for (const Shelf::Item& layer : toolchain.layers) last_step_.add_layers(layer.digest);
    housekeeper_.MakeRoom(assignment_.needs().disk_mb(), /*from_shelf=*/true);

    const v1::Spec& spec = assignment_.spec();
    RETURN_IF_ERROR(WriteFile(context.input() / kConstraintsName, absl::StrJoin(spec.pip_constraints(), "\n") + "\n"));
    if (assignment_.has_kept_wheel()) return Check(context, toolchain, TakeKeptWheel(context));
    *record_.mutable_toolchain() = toolchain.description;
    const fs::path wheel = directory_ / "unlabelled.whl";
    RETURN_IF_ERROR(TakeInputs(context, wheel));
    CacheAccess cache(context);  // It ends last, and before the report, which ends its credential.
    if (!IsImport(spec)) RETURN_IF_ERROR(BuildWheel(context, toolchain, cache, wheel));
    return assignment_.preflight() ? absl::OkStatus()
                                   : Check(context, toolchain, LabelAndKeep(context, toolchain, wheel));
  }

  absl::Status Check(const AttemptContext& context, const ProbedToolchain& toolchain,
                     const absl::StatusOr<Candidate>& wheel) {
    RETURN_IF_ERROR(wheel.status());
    if (wheel->inspection.ok()) *result_.mutable_requirements() = wheel->inspection->requirements();
    return (assignment_.only_gpu_check() ? VerifyOnGpu : Verify)(context, toolchain, *wheel, *result_.mutable_report());
  }

  absl::Status TakeInputs(const AttemptContext& context, const fs::path& wheel) {
    const v1::Spec& spec = assignment_.spec();
    if (IsImport(spec)) {
      return Persevere(stop_, [&] {
        return link_.DownloadSource(assignment_.attempt_id(), spec.source().wheel_sha256(), wheel, stop_);
      });
    }
    for (const std::string& sha256 : StoredInputs(spec)) RETURN_IF_ERROR(TakeSourceAsInput(context, sha256));
    return absl::OkStatus();
  }

  bool CanKeep() const {
    return setup_.config.keep_failed > absl::ZeroDuration() && !last_step_.name().empty() &&
           FreeDiskMb(setup_.work_directory) >= kFullDiskMb;
  }

  bool IsWorthKeeping() const { return result_.state() == v1::Attempt::FAILED && CanKeep(); }

  void Conclude(const absl::Status& status) {
    result_.set_failure(PrintableLine(status.message()));
    if (status.ok()) {
      result_.set_state(v1::Attempt::SUCCEEDED);
    } else if (absl::IsCancelled(status) || absl::IsAborted(status)) {
      result_.set_state(v1::Attempt::CANCELLED);
    } else if (FreeDiskMb(setup_.work_directory) < kFullDiskMb) {
      result_.set_state(v1::Attempt::FAILED);
      result_.set_failure("the worker's disk is full; " + result_.failure());
      Diagnose();
      if (result_.diagnosis().cause() != kDiskFull) BlameTheDisk();
    } else {
      result_.set_state(IsBuildFailure(status) ? v1::Attempt::FAILED : v1::Attempt::WORKER_FAULT);
      Diagnose();
    }
  }

  void Diagnose() {
    if (const absl::StatusOr<Fd> log = OpenFile(directory_ / "log", O_RDONLY); log.ok()) {
      *result_.mutable_diagnosis() = Explain(*log, *setup_.diagnosis_rules, stop_).value_or(v1::Diagnosis());
      NameJob(assignment_.job_id(), *result_.mutable_diagnosis());
    }
  }

  // On a full disk, the lines that would say so may not have reached the log.
  void BlameTheDisk() {
    v1::Diagnosis& diagnosis = *result_.mutable_diagnosis();
    diagnosis.set_cause(kDiskFull);
    diagnosis.set_retry(kRetryElsewhere);
    diagnosis.set_summary("The disk that holds the worker's state is full.");
    diagnosis.set_fix("Free space there, or give the worker a --state on a larger volume.");
  }

  // Only the coordinator's answer or `stop` ends this: the worker goes on renewing the lease meanwhile.
  absl::Status Report() {
    // Slurm ends an allocation by signalling all its processes, so a step may fail just before the worker hears of it.
    if (result_.state() != v1::Attempt::SUCCEEDED && !GetEnv("SLURM_JOB_ID").empty()) stop_.Wait(absl::Seconds(2));
    while (!stop_.cancelled() && result_.state() != v1::Attempt::CANCELLED) {
      absl::Status status = Persevere(stop_, [&] { return link_.FinishAttempt(result_, stop_); });
      if (status.ok() || absl::IsAborted(status) || absl::IsInvalidArgument(status) || absl::IsCancelled(status))
        return status;
      spdlog::warn("cannot report on job {}: {}", assignment_.job_id(), status.ToString());
      stop_.Wait(absl::Seconds(10));
    }
    return absl::CancelledError("stopped");
  }

  const v1::Assignment& assignment_;
  const WorkerSetup& setup_;
  Housekeeper& housekeeper_;
  const fs::path directory_;
  CoordinatorLink& link_;
  const CancellationToken& stop_;
  v1::FinishAttemptRequest result_;
  worker::FailedStep last_step_;
  v1::BuildRecord record_;
};

}  // namespace

v1::Attempt::State RunAttempt(const v1::Assignment& assignment, const WorkerSetup& setup, Housekeeper& housekeeper,
                              CoordinatorLink& link, const CancellationToken& stop) {
  return AttemptRun(assignment, setup, housekeeper, link, stop).Run();
}

}  // namespace wheelfarm
