#pragma once

#include <string>
#include <vector>

#include "common/spec/identity.h"
#include "worker/build/logged_sandbox.h"

namespace wheelfarm {

inline constexpr const char* kEnvironmentPython = "/build/env/bin/python";

// The virtual environment of kEnvironmentPython. What pip cannot install is a build failure, and an index that gives
// no answer is INTERNAL.
class PipEnvironment {
 public:
  using Words = std::vector<std::string>;

  // Its commands are logged as `step`.
  PipEnvironment(const AttemptContext& context, const ResolvedToolchain& site, LoggedSandbox& sandbox,
                 const char* step);

  // Each of these starts afresh. The last gives pip what the wheel's pip line gives it.
  absl::Status Make(bool with_toolchain_packages);
  absl::Status MakeFromKept(const std::string& sha256);
  absl::Status MakeWithDownloads(Words requirements);

  // Has the farm keep its packages.
  absl::Status Keep(const DownloadCacheKeys& keys);

  absl::Status InstallOffline(Words arguments);
  absl::Status Uninstall(const std::string& package);

 private:
  absl::Status Run(const Words& argv) { return sandbox_.Run({step_, argv}); }
  absl::Status Download(const Words& arguments);

  const AttemptContext& context_;
  const ResolvedToolchain& site_;
  LoggedSandbox& sandbox_;
  const char* step_;
  const std::string packages_;
};

}  // namespace wheelfarm
