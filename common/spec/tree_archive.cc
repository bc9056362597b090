#include "common/spec/tree_archive.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

absl::Status PackError(const fs::path& directory, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("cannot pack the source tree ", directory.string(), ": ", why));
}

// Refuses a link whose target would not be in the archive, since a worker would find nothing there.
absl::Status CheckLink(const fs::path& top, const fs::path& link, const std::set<fs::path>& ignored) {
  std::error_code error;
  const fs::path target = fs::read_symlink(top / link, error);
  bool is_inside = target.is_relative() && IsWithin(link.parent_path() / target, ".");
  const fs::path real = fs::weakly_canonical(top / link, error);
  for (fs::path part = real.lexically_relative(top); !error && part.has_filename(); part = part.parent_path())
    is_inside = is_inside && part != ".." && !ignored.contains(part);
  if (is_inside) return absl::OkStatus();
  return PackError(
      top, absl::StrCat(link.string(), " is a link to ", target.string(),
                        ", which would not be sent; copy the file there, or make a relative link within the tree"));
}

// Appends the names under `directory` in the order of tar's --sort=name, each ended by a zero byte.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree.
absl::Status AddNames(const fs::path& top, const fs::path& directory, const std::set<fs::path>& ignored,
                      std::string& names) {
  static const RE2 kLeftByABuild(R"((?s)(.*/)?(\.git|__pycache__)|\.tf_configure\.bazelrc|tools/python_bin_path\.sh)",
                                 RE2::Latin1);
  const absl::StatusOr<std::vector<fs::path>> entries = ListDirectory(top / directory);
  if (!entries.ok()) return PackError(top, absl::StrCat(entries.status().message(), "; make all of it readable"));
  for (const fs::path& entry : *entries) {
    const fs::path name = directory / entry.filename();
    std::error_code error;
    const fs::file_status status = fs::symlink_status(entry, error);
    const bool is_bazels_link = fs::is_symlink(status) && directory.empty() && name.string().starts_with("bazel-");
    if (ignored.contains(name) || is_bazels_link || RE2::FullMatch(name.string(), kLeftByABuild)) continue;
    absl::StrAppend(&names, "./", name.string(), absl::string_view("\0", 1));
    if (fs::is_symlink(status)) RETURN_IF_ERROR(CheckLink(top, name, ignored));
    if (fs::is_directory(status)) RETURN_IF_ERROR(AddNames(top, name, ignored, names));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PackTree(const fs::path& directory, const std::set<fs::path>& ignored, ByteSink sink) {
  std::error_code error;
  const fs::path top = fs::canonical(directory, error);
  if (error) return PackError(directory, error.message());
  std::string names(".\0", 2);
  RETURN_IF_ERROR(AddNames(top, "", ignored, names));
  ASSIGN_OR_RETURN(const TempFile list, TempFile::Create(SystemTempDirectory(), 0600));
  RETURN_IF_ERROR(WriteAll(list.fd(), names));
  const std::vector<std::string> tar = {"tar",
                                        "--create",
                                        "--file=-",
                                        "--format=gnu",
                                        "--mtime=@0",
                                        "--owner=0",
                                        "--group=0",
                                        "--numeric-owner",
                                        "--mode=u=rwX,go=rX,a-st",
                                        "--hard-dereference",
                                        "--directory=" + top.string(),
                                        "--no-recursion",
                                        "--null",
                                        "--files-from=" + fs::absolute(list.path(), error).string()};
  ASSIGN_OR_RETURN(Pipe archive, MakePipe());
  ASSIGN_OR_RETURN(const TempFile errors, TempFile::Create(SystemTempDirectory(), 0600));
  ASSIGN_OR_RETURN(Process packer,
                   Process::Start({.argv = tar,
                                   .descriptors = {{1, archive.write_end.get()}, {2, errors.fd().get()}},
                                   .inherit_environment = false}));
  archive.write_end.Close();
  int64_t size = 0;
  RETURN_IF_ERROR(ReadInChunks(archive.read_end, [&](absl::string_view piece) {
    size += std::ssize(piece);
    if (size <= kMaxTreeBytes) return sink(piece);
    return absl::InvalidArgumentError(
        directory.string() + " is over the limit of 4 GiB for a source tree; move what is not source out of it");
  }));
  if (packer.Wait(absl::InfiniteDuration()) == 0) return absl::OkStatus();
  const std::string message = ReadAt(errors.fd(), 0, 500).value_or("");
  return PackError(directory, PrintableLine(message.substr(0, message.find('\n'))) + "; make all of it readable");
}

absl::StatusOr<std::string> DigestTree(const fs::path& directory, const std::set<fs::path>& ignored) {
  Sha256 hash;
  RETURN_IF_ERROR(PackTree(directory, ignored, [&](absl::string_view piece) {
    hash.Add(piece);
    return absl::OkStatus();
  }));
  return hash.FinishHex();
}

}  // namespace wheelfarm
