#include "worker/sandbox/start_advice.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

namespace wheelfarm {

std::string AdviseOnStart(absl::string_view bubblewrap_says, const fs::path& settings) {
  const auto says = [&](absl::string_view words) { return absl::StrContains(bubblewrap_says, words); };
  const auto is = [&](const char* name, absl::string_view value) {
    return absl::StripAsciiWhitespace(ReadFile(settings / name).value_or("")) == value;
  };
  if (says("source path") || says("Can't mkdir") || says("execvp")) {
    return "check the toolchain's paths, and that wheelfarm-step-runner is beside wheelfarm-worker";
  }
  if (says("/sys/fs/cgroup")) return "the worker may no longer use its control group; restart it";
  if (says("ENOSPC") || is("user/max_user_namespaces", "0")) {
    return "user namespaces are switched off or used up; as root, run 'sysctl user.max_user_namespaces=15000'";
  }
  if (is("kernel/unprivileged_userns_clone", "0")) {
    return "only root may make user namespaces; as root, run 'sysctl kernel.unprivileged_userns_clone=1'";
  }
  if ((says("uid map") || says("RTM_NEWADDR")) && is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return "AppArmor restricts user namespaces; as root, install apparmor-profiles and load its bwrap-userns-restrict";
  }
  if (says("NETLINK_ROUTE")) return "under systemd, add AF_NETLINK to the unit's RestrictAddressFamilies=";
  if (says("pivot_root")) return "the machine's root is a chroot or an initramfs, and bubblewrap needs a real mount";
  if (says("mount proc")) {
    return "parts of /proc are covered; under systemd leave out ProtectKernelTunables= and ProtectKernelLogs=, and in "
           "Docker give --security-opt systempaths=unconfined";
  }
  return "this user may not make user namespaces; under systemd leave out RestrictNamespaces=, and in Docker give "
         "--security-opt seccomp=unconfined and apparmor=unconfined";
}

}  // namespace wheelfarm
