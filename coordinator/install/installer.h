#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace wheelfarm {

// The shell code with which a machine that has no Wheelfarm downloads the coordinator's programs and starts a worker.
class Installer {
 public:
  static constexpr const char* kScriptPath = "/install.sh";
  static constexpr const char* kArchivePath = "/wheelfarm.tar.gz";

  // `pinned_certificate` is the coordinator's certificate in PEM, if machines cannot verify it with their own CAs.
  Installer(std::string public_url, const std::string& pinned_certificate);

  // Returns a command that runs the script. It takes the worker's flags, and the invitation on standard input. It is
  // empty if the coordinator has no programs to hand out.
  std::string Command() const;

  absl::StatusOr<std::string> Script() const;

 private:
  std::string Download(const char* path) const;

  const std::string public_url_;
  const std::string pin_;
};

}  // namespace wheelfarm
