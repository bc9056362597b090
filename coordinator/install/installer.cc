#include "coordinator/install/installer.h"

#include <absl/strings/str_cat.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"
#include "coordinator/install/program_archive.h"

namespace wheelfarm {

Installer::Installer(const HostPort& address, const std::string& certificate, std::string build_id)
    : url_((certificate.empty() ? "http://" : "https://") + address.ToString()),
      pin_(certificate.empty() ? "" : PublicKeyPinOf(certificate)),
      build_id_(std::move(build_id)) {}

// A lab's web proxy is not the way to its own coordinator. With a pin, curl accepts no other key despite -k.
std::string Installer::Download(const char* path) const {
  return absl::StrCat("curl -fsS --noproxy '*' ", pin_.empty() ? "" : "-k --pinnedpubkey " + ShellQuote(pin_) + " ",
                      ShellQuote(url_ + path));
}

std::string Installer::Command() const {
  if (build_id_.empty()) return "";
  return absl::StrCat("sh -c \"$(", Download(kScriptPath), " || echo exit 4)\" install");
}

absl::StatusOr<std::string> Installer::Script() const {
  if (build_id_.empty()) return NoProgramArchiveError();
  ASSIGN_OR_RETURN(const std::string script, ReadFile(DataDirectory() / "installer" / "install_worker.sh"));

  // The last line runs the script, so one that is cut short does nothing.
  return absl::StrCat(script, "\ndownload_archive() { ", Download(kArchivePath), "; }\nmain ", ShellQuote(build_id_),
                      " \"$@\"\n");
}

}  // namespace wheelfarm
