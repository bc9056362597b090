#include "cli/private_farm/shared_daemon.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include "common/base/files.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/program/daemon.h"

namespace wheelfarm {
namespace {

// These are suffixes of files in the home directory. A user locks the gate while it arrives or leaves.
constexpr const char* kGateSuffix = ".gate";
constexpr const char* kUsersSuffix = ".users";
constexpr const char* kReadySuffix = ".ready";
constexpr const char* kLogSuffix = ".log";

}  // namespace

absl::StatusOr<std::unique_ptr<SharedDaemon>> SharedDaemon::Acquire(const fs::path& home, const std::string& role,
                                                                    const std::vector<std::string>& arguments,
                                                                    const CancellationToken& stop) {
  std::unique_ptr<SharedDaemon> daemon(new SharedDaemon(home, role));
  ASSIGN_OR_RETURN(const Fd gate, LockFile(daemon->File(kGateSuffix), LockKind::kExclusive));
  // A daemon that is stopping holds the exclusive lock, so this waits until it has exited.
  ASSIGN_OR_RETURN(daemon->user_lock_, LockFile(daemon->File(kUsersSuffix), LockKind::kShared));
  if (!daemon->IsRunning()) RETURN_IF_ERROR(daemon->Start(arguments));
  RETURN_IF_ERROR(daemon->AwaitReady(stop));
  return daemon;
}

SharedDaemon::~SharedDaemon() {
  const absl::StatusOr<Fd> gate = LockFile(File(kGateSuffix), LockKind::kExclusive);
  user_lock_.Close();
  // If no lock at all can be had, the daemon has already taken the exclusive one.
  const bool is_last_user = TryLockFile(File(kUsersSuffix), LockKind::kExclusive).ok() ||
                            !TryLockFile(File(kUsersSuffix), LockKind::kShared).ok();
  if (is_last_user && process_) {
    process_->Wait(absl::InfiniteDuration());
  } else if (is_last_user) {
    // The daemon is not this process's child, so its exit shows only in the release of its locks.
    LockFile(state() / kStateLockName, LockKind::kShared).IgnoreError();
    LockFile(File(kUsersSuffix), LockKind::kShared).IgnoreError();
  } else if (process_) {
    process_->Detach();
  }
}

bool SharedDaemon::IsRunning() const {
  return absl::IsAlreadyExists(TryLockFile(state() / kStateLockName, LockKind::kShared).status());
}

absl::Status SharedDaemon::Start(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(const Fd ready, OpenFile(File(kReadySuffix), O_WRONLY | O_CREAT | O_TRUNC));
  ASSIGN_OR_RETURN(const Fd log, OpenFile(File(kLogSuffix), O_WRONLY | O_CREAT | O_TRUNC));
  std::vector<std::string> argv = {ProgramDirectory() / ("wheelfarm-" + role_), "--state", state(), "--while-locked",
                                   File(kUsersSuffix)};

  argv.insert(argv.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(Process process, Process::Start({.argv = argv, .descriptors = {{1, ready.get()}, {2, log.get()}}}));
  process_.emplace(std::move(process));
  return absl::OkStatus();
}

absl::Status SharedDaemon::AwaitReady(const CancellationToken& stop) {
  do {
    ready_line_ = ReadFile(File(kReadySuffix)).value_or("");
    if (absl::EndsWith(ready_line_, "\n")) return absl::OkStatus();
    const std::optional<int> exit_status = process_ ? process_->Wait(absl::ZeroDuration()) : std::nullopt;
    if (exit_status || (!process_ && !IsRunning())) {
      const std::string last_error = LastLine(ReadFile(File(kLogSuffix)).value_or(""));
      if (last_error.empty())
        return absl::InternalError(absl::StrCat("the private farm's ", role_, " exited with no message; try again"));
      return {CodeForExitStatus(exit_status.value_or(kExitFailed)),
              absl::StripPrefix(last_error, absl::StrCat("wheelfarm-", role_, ": "))};
    }
  } while (!stop.Wait(absl::Milliseconds(10)));
  return absl::CancelledError("interrupted");
}

}  // namespace wheelfarm
