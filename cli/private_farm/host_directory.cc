#include "cli/private_farm/host_directory.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/address.h"

namespace wheelfarm {

absl::StatusOr<HostDirectory> HostDirectory::Claim(const fs::path& home) {
  const std::string host = UrlEscape(HostName());
  const fs::path own = home / "hosts" / host;
  if (PathExists(own)) return HostDirectory{own};

  ASSIGN_OR_RETURN(const Fd gate, LockFile(home / "host.gate", LockKind::kExclusive));
  const std::string owner = LastLine(ReadFile(home / "host").value_or(""));
  // On a local disk, another name is usually this machine's earlier one, or that of a container which has ended.
  const bool is_left = !IsOnNetworkFileSystem(home) && TryLockFile(home / "host.users", LockKind::kExclusive).ok();
  if (!owner.empty() && owner != host && !is_left) {
    RETURN_IF_ERROR(MakeDirectories(own));
    return HostDirectory{own};
  }
  if (owner != host) RETURN_IF_ERROR(WriteFileAtomically(home / "host", host + "\n"));
  ASSIGN_OR_RETURN(Fd lock, LockFile(home / "host.users", LockKind::kShared));
  return HostDirectory{home, std::move(lock)};
}

}  // namespace wheelfarm
