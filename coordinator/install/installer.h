#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/net/address.h"

namespace wheelfarm {

// The shell code with which a machine that has no Wheelfarm downloads the coordinator's programs and starts a worker.
class Installer {
 public:
  static constexpr const char* kScriptPath = "/install.sh";
  static constexpr const char* kArchivePath = "/wheelfarm.tar.gz";

  // `address` is the HTTP port as workers reach it, which is not through a reverse proxy. `certificate` is the
  // coordinator's in PEM, or empty without TLS. `build_id` is ProgramArchive's.
  Installer(const HostPort& address, const std::string& certificate, std::string build_id);

  // Returns a command that runs the script. It takes the worker's flags, and the invitation on standard input. It is
  // empty if the coordinator has no programs to hand out.
  std::string Command() const;

  absl::StatusOr<std::string> Script() const;

 private:
  std::string Download(const char* path) const;

  const std::string url_;
  const std::string pin_;
  const std::string build_id_;
};

}  // namespace wheelfarm
