#include "worker/attempt.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/explain.h"
#include "common/machine/probe.h"
#include "common/spec/identity.h"
#include "common/spec/sandbox_paths.h"
#include "worker/build/build.h"
#include "worker/verify/verify.h"

namespace wheelfarm {
namespace {

// With less than this left, a failed build is put down to the disk.
constexpr int64_t kFullDiskMb = 100;
constexpr const char* kDiskFull = "disk-full";

class AttemptRun {
 public:
  AttemptRun(const v1::Assignment& assignment, const WorkerSetup& setup, const HostPort& cache_address,
             CoordinatorLink& link, const StopFlag& stop)
      : assignment_(assignment),
        setup_(setup),
        cache_url_(absl::StrCat("http://", cache_address.ToString(), "/cache/", assignment.cache_namespace())),
        directory_(setup.work_directory / absl::StrCat("job-", assignment.job_id())),
        link_(link),
        stop_(stop) {
    result_.set_attempt_id(assignment.attempt_id());
  }

  v1::Attempt::State Run() {
    Conclude(WorkWithLog());
    if (const absl::Status status = Report(); absl::IsInvalidArgument(status)) {
      Conclude(BuildFailure(absl::StrCat("the coordinator did not take the wheel: ", status.message())));
      Report().IgnoreError();
    }
    if (const absl::Status removed = RemoveTree(directory_); !removed.ok()) spdlog::warn("{}", removed.ToString());
    return result_.state();
  }

 private:
  absl::Status WorkWithLog() {
    RETURN_IF_ERROR(RemoveTree(directory_));
    RETURN_IF_ERROR(MakeDirectories(directory_ / "input"));
    ASSIGN_OR_RETURN(Fd file, OpenFile(directory_ / "log", O_RDWR | O_CREAT | O_EXCL));
    AttemptLog log(std::move(file), assignment_.attempt_id(), link_, stop_);
    absl::Status status = Work(log);
    if (!status.ok()) log.Note(status.message());
    *result_.mutable_progress() = log.progress();
    return status;
  }

  absl::Status Work(AttemptLog& log) {
    const absl::Time deadline = absl::Now() + setup_.config.wall_time;
    log.StartStep("toolchain", absl::StrCat("'", assignment_.toolchain(), "', ", assignment_.toolchain_fingerprint()));
    ASSIGN_OR_RETURN(const ProbedToolchain toolchain, ProbeAssignedToolchain());
    const AttemptContext context{assignment_, setup_.config, toolchain, directory_, deadline, log, stop_};

    const v1::Spec& spec = assignment_.spec();
    const fs::path wheel = directory_ / "unlabelled.whl";
    for (const std::string& sha256 : StoredInputs(spec)) {
      const fs::path path = IsImport(spec) ? wheel : context.input() / sha256;
      RETURN_IF_ERROR(
          Persevere(stop_, [&] { return link_.DownloadSource(assignment_.attempt_id(), sha256, path, stop_); }));
    }
    RETURN_IF_ERROR(
        WriteFileAtomically(context.input() / kConstraintsName, absl::StrJoin(spec.pip_constraints(), "\n") + "\n"));
    if (!IsImport(spec))
      RETURN_IF_ERROR(BuildWheel(context, cache_url_, ParallelJobs(setup_.machine, assignment_), wheel));
    ASSIGN_OR_RETURN(const fs::path proven, LabelAndVerify(context, wheel, *result_.mutable_report()));

    log.StartStep("upload", proven.filename().string());
    return Persevere(stop_, [&] {
      ASSIGN_OR_RETURN(*result_.mutable_wheel_sha256(), link_.UploadWheel(proven, stop_));
      return absl::OkStatus();
    });
  }

  // Again for each attempt: after an upgrade of the compiler, its results must not go to the old namespace.
  absl::StatusOr<ProbedToolchain> ProbeAssignedToolchain() {
    const auto& known = setup_.config.toolchains;
    const auto definition =
        absl::c_find_if(known, [&](const auto& other) { return other.name == assignment_.toolchain(); });
    if (definition == known.end()) return absl::InternalError("this worker has no such toolchain");
    ASSIGN_OR_RETURN(ProbedToolchain toolchain,
                     ProbeToolchain(*definition, setup_.secrets, directory_ / "probe", stop_));
    toolchain_changed_ = toolchain.description.fingerprint() != assignment_.toolchain_fingerprint();
    if (toolchain_changed_) return absl::InternalError("the toolchain has changed since the worker reported it");
    return toolchain;
  }

  void Conclude(const absl::Status& status) {
    result_.set_failure(PrintableLine(status.message()));
    if (status.ok()) {
      result_.set_state(v1::Attempt::SUCCEEDED);
    } else if (absl::IsCancelled(status) || absl::IsAborted(status)) {
      result_.set_state(v1::Attempt::CANCELLED);
    } else if (toolchain_changed_) {
      result_.set_state(v1::Attempt::HANDED_BACK);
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
    while (!stop_.raised() && result_.state() != v1::Attempt::CANCELLED) {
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
  const std::string cache_url_;
  const fs::path directory_;
  CoordinatorLink& link_;
  const StopFlag& stop_;
  v1::FinishAttemptRequest result_;
  bool toolchain_changed_ = false;
};

}  // namespace

v1::Attempt::State RunAttempt(const v1::Assignment& assignment, const WorkerSetup& setup, const HostPort& cache_address,
                              CoordinatorLink& link, const StopFlag& stop) {
  return AttemptRun(assignment, setup, cache_address, link, stop).Run();
}

}  // namespace wheelfarm
