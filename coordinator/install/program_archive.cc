#include "coordinator/install/program_archive.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

std::string BuildIdOnDisk() {
  return BundleDirectory().empty() ? "" : LastLine(ReadFile(BundleDirectory() / "build-id").value_or(""));
}

absl::StatusOr<Fd> PackPrograms(const fs::path& temp_directory) {
  ASSIGN_OR_RETURN(TempFile archive, TempFile::Create(temp_directory));
  ASSIGN_OR_RETURN(
      const ProcessOutput tar,
      RunAndCapture({"tar", "--create", "--use-compress-program=gzip -1", "--file", fs::absolute(archive.path()),
                     "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX", "--dereference",
                     absl::StrCat("--transform=s,^,wheelfarm-", WHEELFARM_VERSION, "-linux-x86_64/,"), "--directory",
                     InstallDirectory(), "--files-from", BundleDirectory() / "files"},
                    absl::Minutes(5)));
  if (tar.exit_status != 0)
    return absl::InternalError("cannot pack the coordinator's programs: " + PrintableLine(tar.text));
  return std::move(archive).Detach();
}

}  // namespace

ProgramArchive::ProgramArchive(fs::path temp_directory)
    : temp_directory_(std::move(temp_directory)), build_id_(BuildIdOnDisk()) {}

absl::StatusOr<Fd> ProgramArchive::Open() {
  if (build_id_.empty()) return NoProgramArchiveError();
  const MutexLock lock(mutex_);
  if (!packed_.valid()) {
    ASSIGN_OR_RETURN(Fd packed, PackPrograms(temp_directory_));
    if (BuildIdOnDisk() != build_id_)
      return absl::UnavailableError("the coordinator's programs have been replaced on disk; restart the coordinator");
    packed_ = std::move(packed);
  }
  return OpenFile(absl::StrCat("/proc/self/fd/", packed_.get()), O_RDONLY);
}

absl::Status NoProgramArchiveError() {
  return absl::NotFoundError(
      "this coordinator was not installed from a package, so it has no programs to hand out; run it from one that "
      "deploy/make_packages.sh makes");
}

}  // namespace wheelfarm
