#include "coordinator/install/installer.h"

#include <absl/strings/str_cat.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"
#include "coordinator/install/program_archive.h"

namespace wheelfarm {

Installer::Installer(std::string public_url, const std::string& pinned_certificate)
    : public_url_(std::move(public_url)), pin_(pinned_certificate.empty() ? "" : PublicKeyPinOf(pinned_certificate)) {}

// A lab's web proxy is not the way to its own coordinator. With a pin, curl accepts no other key despite -k.
std::string Installer::Download(const char* path) const {
  return absl::StrCat("curl -fsS --noproxy '*' ", pin_.empty() ? "" : "-k --pinnedpubkey " + ShellQuote(pin_) + " ",
                      ShellQuote(public_url_ + path));
}

std::string Installer::Command() const {
  if (BundleDirectory().empty()) return "";
  return absl::StrCat("sh -c \"$(", Download(kScriptPath), " || echo exit 4)\" install");
}

absl::StatusOr<std::string> Installer::Script() const {
  if (BundleDirectory().empty()) return NoProgramArchiveError();
  ASSIGN_OR_RETURN(const std::string script, ReadFile(DataDirectory() / "installer" / "install_worker.sh"));
  ASSIGN_OR_RETURN(const std::string build_id, ReadFile(BundleDirectory() / "build-id"));
  // The last line runs the script, so one that is cut short does nothing.
  return absl::StrCat(script, "\ndownload_archive() { ", Download(kArchivePath), "; }\nmain ",
                      ShellQuote(LastLine(build_id)), " \"$@\"\n");
}

}  // namespace wheelfarm
