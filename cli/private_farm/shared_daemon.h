#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/process.h"

namespace wheelfarm {

// One command's reference to a daemon that several commands may share. The first user starts the daemon, which exits
// when the last user has gone, even if that user was killed: each user holds a shared file lock, and the daemon waits
// for the exclusive lock.
//
// In `home`, the daemon has the state directory ROLE/, the log ROLE.log, and lock files.
class SharedDaemon {
 public:
  // Starts wheelfarm-ROLE unless it is running, and waits until it is ready. If it exits instead, returns its error.
  static absl::StatusOr<std::unique_ptr<SharedDaemon>> Acquire(const fs::path& home, const std::string& role,
                                                               const std::vector<std::string>& arguments,
                                                               const CancellationToken& stop);
  // For the last user, blocks until the daemon has exited.
  ~SharedDaemon();

  // The line that the daemon printed when it became ready.
  const std::string& ready_line() const { return ready_line_; }
  fs::path state() const { return home_ / role_; }
  bool IsRunning() const;

 private:
  SharedDaemon(fs::path home, std::string role) : home_(std::move(home)), role_(std::move(role)) {}

  fs::path File(const char* suffix) const { return home_ / (role_ + suffix); }
  absl::Status Start(const std::vector<std::string>& arguments);
  absl::Status AwaitReady(const CancellationToken& stop);

  const fs::path home_;
  const std::string role_;
  Fd user_lock_;
  // The process is absent if another command started the daemon.
  std::optional<Process> process_;
  std::string ready_line_;
};

}  // namespace wheelfarm
