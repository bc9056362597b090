#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/process.h"

namespace wheelfarm {

// One command's use of a daemon that several may share. The first user starts it, and it stops by itself when the last
// has gone, however that happens: each user holds a shared lock, and the daemon waits for the exclusive one.
//
// In `home` it has the state directory ROLE/, the optional config ROLE.toml, its log ROLE.log, and some lock files.
class SharedDaemon {
 public:
  // Runs wheelfarm-ROLE unless it is running, and waits until it is ready. If it fails, its error is returned.
  static absl::StatusOr<std::unique_ptr<SharedDaemon>> Use(const fs::path& home, const std::string& role,
                                                           const std::vector<std::string>& arguments,
                                                           const CancellationToken& stop);
  // The last user waits here until the daemon has ended.
  ~SharedDaemon();

  // What it printed when it became ready.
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
  Fd use_;
  std::optional<Process> started_;
  std::string ready_line_;
};

}  // namespace wheelfarm
