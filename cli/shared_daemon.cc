#include "cli/shared_daemon.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include "common/base/exit_status.h"
#include "common/base/file_lock.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/program/daemon.h"

namespace wheelfarm {
namespace {

// Held while a user arrives or leaves.
constexpr const char* kGate = ".gate";
constexpr const char* kUsers = ".users";
constexpr const char* kReady = ".ready";
constexpr const char* kLog = ".log";

}  // namespace

absl::StatusOr<std::unique_ptr<SharedDaemon>> SharedDaemon::Use(const fs::path& home, const std::string& role,
                                                                const std::vector<std::string>& arguments,
                                                                const CancellationToken& stop) {
  std::unique_ptr<SharedDaemon> daemon(new SharedDaemon(home, role));
  ASSIGN_OR_RETURN(const Fd gate, Lock(daemon->File(kGate), LockKind::kExclusive));
  ASSIGN_OR_RETURN(daemon->use_, Lock(daemon->File(kUsers), LockKind::kShared));  // Waits out one that is stopping.
  if (!daemon->IsRunning()) RETURN_IF_ERROR(daemon->Start(arguments));
  RETURN_IF_ERROR(daemon->AwaitReady(stop));
  return daemon;
}

SharedDaemon::~SharedDaemon() {
  const absl::StatusOr<Fd> gate = Lock(File(kGate), LockKind::kExclusive);
  use_.Close();
  // If no lock at all can be had, the daemon has already taken the exclusive one.
  const bool last = TryLock(File(kUsers), LockKind::kExclusive).ok() || !TryLock(File(kUsers), LockKind::kShared).ok();
  if (last && started_) {
    started_->Wait(absl::InfiniteDuration());
  } else if (last) {
    Lock(state() / kStateLockName, LockKind::kShared).IgnoreError();
    Lock(File(kUsers), LockKind::kShared).IgnoreError();
  } else if (started_) {
    started_->Detach();
  }
}

bool SharedDaemon::IsRunning() const {
  return absl::IsAlreadyExists(TryLock(state() / kStateLockName, LockKind::kShared).status());
}

absl::Status SharedDaemon::Start(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(const Fd ready, OpenFile(File(kReady), O_WRONLY | O_CREAT | O_TRUNC));
  ASSIGN_OR_RETURN(const Fd log, OpenFile(File(kLog), O_WRONLY | O_CREAT | O_TRUNC));
  std::vector<std::string> argv = {ProgramDirectory() / ("wheelfarm-" + role_), "--state", state(), "--while-locked",
                                   File(kUsers)};
  if (const fs::path config = File(".toml"); PathExists(config)) argv.insert(argv.end(), {"--config", config});
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(Process process, Process::Start({.argv = argv, .descriptors = {{1, ready.get()}, {2, log.get()}}}));
  started_.emplace(std::move(process));
  return absl::OkStatus();
}

absl::Status SharedDaemon::AwaitReady(const CancellationToken& stop) {
  do {
    ready_line_ = ReadFile(File(kReady)).value_or("");
    if (absl::EndsWith(ready_line_, "\n")) return absl::OkStatus();
    const std::optional<int> exit_status = started_ ? started_->Wait(absl::ZeroDuration()) : std::nullopt;
    if (exit_status || (!started_ && !IsRunning())) {
      const std::string complaint = LastLine(ReadFile(File(kLog)).value_or(""));
      if (complaint.empty())
        return absl::InternalError(absl::StrCat("the private farm's ", role_, " ended without a word; try again"));
      return {CodeForExitStatus(exit_status.value_or(kExitFailed)),
              absl::StripPrefix(complaint, absl::StrCat("wheelfarm-", role_, ": "))};
    }
  } while (!stop.Wait(absl::Milliseconds(10)));
  return absl::CancelledError("interrupted");
}

}  // namespace wheelfarm
