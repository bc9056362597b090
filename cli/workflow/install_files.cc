#include "cli/workflow/install_files.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <iostream>

#include "cli/python_tools/lock.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/format/install_file.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {
namespace {

// Returns null for a requirements file. People also name a format by its file.
absl::StatusOr<const InstallFormat*> FindInstallFormat(const std::string& typed) {
  const std::string name = LowerAndTrim(typed);
  std::vector<std::string> names = {"requirements"};
  if (name == names[0] || name == "requirements.txt") return nullptr;
  for (const InstallFormat& format : InstallFormats()) {
    if (name == names.emplace_back(format.name) || name == LowerAndTrim(format.filename)) return &format;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(typed), " is not a format; give --format ", JoinWithAnd(names, "or")));
}

}  // namespace

absl::Status PrintInstallFile(v1::Wheel wheel, const std::string& format, const std::string& python,
                              const DownloadOptions& download, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const InstallFormat* known, FindInstallFormat(format));
  if (wheel.state() != v1::Wheel::PUBLISHED) {
    return absl::FailedPreconditionError(absl::StrCat("wheel ", wheel.id(), " is not published (", FormatCaveats(wheel),
                                                      "); without --format, it is only downloaded"));
  }
  farm.AdaptInstallLine(wheel);
  v1::Delivery delivery;
  std::string url = wheel.url();
  if (url.empty() || (known != nullptr && known->needs_download)) {
    ASSIGN_OR_RETURN(const DownloadOptions prepared, PrepareDownload(download));
    ASSIGN_OR_RETURN(*delivery.mutable_path(), farm.DownloadWheel(wheel, prepared.directory));
    url = "file://" + absl::StrReplaceAll(UrlEscape(delivery.path()), {{"%2F", "/"}});
    std::cerr << "downloaded " << PrintableLine(delivery.path()) << ", which the file needs\n";
  }
  if (known != nullptr) {
    delivery.set_install_file(known->write(wheel, url));
  } else {
    ASSIGN_OR_RETURN(const std::vector<std::string> locked, LockDependencies(wheel, url, python, farm.stop()));
    delivery.set_install_file(RequirementsFile(wheel, url, locked));
  }
  *delivery.mutable_wheel() = std::move(wheel);
  printer.Print(delivery, delivery.install_file());
  return absl::OkStatus();
}

}  // namespace wheelfarm
