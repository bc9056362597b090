#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"

namespace wheelfarm {

// The directory of this machine's private farm. A farm runs on one machine only, since its daemons listen on loopback
// and its database needs that machine's locks. So where several machines share a home, the first has the home itself,
// and each other has home/hosts/NAME.
struct HostDirectory {
  static absl::StatusOr<HostDirectory> Claim(const fs::path& home);

  fs::path path;
  // While this is open, no other machine takes the home over.
  Fd lock;
};

}  // namespace wheelfarm
