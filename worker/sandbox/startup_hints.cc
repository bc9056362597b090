#include "worker/sandbox/startup_hints.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/base/process.h"
#include "common/base/text.h"

namespace wheelfarm {

std::string StartupHint(absl::string_view bubblewrap_error, const fs::path& settings) {
  const auto mentions = [&](absl::string_view words) { return absl::StrContains(bubblewrap_error, words); };
  const auto is = [&](const std::string& name, absl::string_view value) {
    return absl::StripAsciiWhitespace(ReadFile(settings / name).value_or("")) == value;
  };
  if (mentions("source path") || mentions("Can't mkdir") || mentions("execvp")) {
    return "check the toolchain's paths, and that wheelfarm-step-runner is beside wheelfarm-worker";
  }
  if (mentions("/sys/fs/cgroup")) return "the worker may no longer use its control group; restart it";
  for (const char* kind : {"user", "mnt", "net", "pid", "ipc", "uts", "cgroup"}) {
    const std::string setting = absl::StrCat("max_", kind, "_namespaces");
    if (is("user/" + setting, "0"))
      return absl::StrCat(kind, " namespaces are switched off; as root, run 'sysctl user.", setting, "=15000'");
  }
  if (mentions("ENOSPC"))
    return "user namespaces or others are used up, or an enclosing container forbids them; 'sysctl user' lists the "
           "limits, such as user.max_user_namespaces, which root can raise";
  if (is("kernel/unprivileged_userns_clone", "0")) {
    return "only root may make user namespaces; as root, run 'sysctl kernel.unprivileged_userns_clone=1'";
  }
  if ((mentions("uid map") || mentions("RTM_NEWADDR")) && is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return "AppArmor restricts user namespaces; as root, run " +
           ShellCommand({DataDirectory() / "apparmor/allow_worker.sh", ProgramDirectory() / "wheelfarm-worker"});
  }
  if (mentions("NETLINK_ROUTE")) return "under systemd, add AF_NETLINK to the unit's RestrictAddressFamilies=";
  if (mentions("pivot_root"))
    return "the machine's root is a chroot or an initramfs, and bubblewrap needs a real mount";
  if (mentions("mount proc")) {
    return "parts of /proc are covered; under systemd leave out ProtectKernelTunables= and ProtectKernelLogs=, and in "
           "Docker give --security-opt systempaths=unconfined";
  }
  return "this user may not make user namespaces; under systemd leave out RestrictNamespaces=, and in Docker give "
         "--security-opt seccomp=unconfined and apparmor=unconfined";
}

}  // namespace wheelfarm
