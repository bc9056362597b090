#include "common/spec/tree_archive.h"

#include <absl/strings/str_cat.h>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {

absl::Status PackTree(const fs::path& directory, const std::string& ref, ByteSink sink) {
  const std::vector<std::string> tar = {"tar",
                                        "--create",
                                        "--file=-",
                                        "--format=gnu",
                                        "--sort=name",
                                        "--mtime=@0",
                                        "--owner=0",
                                        "--group=0",
                                        "--numeric-owner",
                                        "--mode=u=rwX,go=rX,a-st",
                                        "--hard-dereference",
                                        "--exclude=.git",
                                        "--exclude=__pycache__",
                                        "--exclude=./bazel-*",
                                        "--exclude=./.tf_configure.bazelrc",
                                        "--exclude=./tools/python_bin_path.sh",
                                        "--directory=" + directory.string(),
                                        "."};
  const std::vector<std::string> git = {
      "git", "-C", directory, "archive", "--format=tar", "--end-of-options", ref + "^{commit}"};
  ASSIGN_OR_RETURN(Pipe archive, MakePipe());
  ASSIGN_OR_RETURN(TempFile complaints, TempFile::Create(fs::temp_directory_path()));
  ASSIGN_OR_RETURN(Process packer,
                   Process::Start({.argv = ref.empty() ? tar : git,
                                   .descriptors = {{1, archive.write_end.get()}, {2, complaints.fd().get()}},
                                   .inherit_environment = !ref.empty()}));
  archive.write_end.Close();
  int64_t size = 0;
  RETURN_IF_ERROR(ReadInPieces(archive.read_end, [&](absl::string_view piece) {
    size += std::ssize(piece);
    if (size <= kMostTreeBytes) return sink(piece);
    return absl::InvalidArgumentError(
        directory.string() + " is over the limit of 4 GiB for a source tree; move what is not source out of it");
  }));
  if (packer.Wait(absl::InfiniteDuration()) == 0) return absl::OkStatus();
  const std::string said = ReadAt(complaints.fd(), 0, 500).value_or("");
  return absl::InvalidArgumentError(absl::StrCat(
      "cannot pack the source tree ", directory.string(), " (", PrintableLine(said.substr(0, said.find('\n'))), "); ",
      ref.empty() ? "make all of it readable" : "give --ref a branch, tag or commit of that repository"));
}

absl::StatusOr<std::string> DigestTree(const fs::path& directory, const std::string& ref) {
  Sha256 hash;
  RETURN_IF_ERROR(PackTree(directory, ref, [&](absl::string_view piece) {
    hash.Add(piece);
    return absl::OkStatus();
  }));
  return hash.FinishHex();
}

}  // namespace wheelfarm
