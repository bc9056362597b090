#include "cli/local_tree.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Words = std::vector<std::string>;

// Returns the records that git prints with -z. Its warnings are kept apart from those.
absl::StatusOr<Words> Git(const fs::path& directory, const Words& arguments, const fs::path& index = {}) {
  Words argv = {"git", "-C", directory};
  if (!index.empty()) argv.insert(argv.begin(), {"env", "GIT_INDEX_FILE=" + index.string()});
  absl::c_copy(arguments, std::back_inserter(argv));
  ASSIGN_OR_RETURN(const TempFile output, TempFile::Create(SystemTempDirectory(), 0600));
  ASSIGN_OR_RETURN(const TempFile errors, TempFile::Create(SystemTempDirectory(), 0600));
  absl::StatusOr<Process> git =
      Process::Start({.argv = argv, .descriptors = {{1, output.fd().get()}, {2, errors.fd().get()}}});
  if (!git.ok() || git->Wait(absl::InfiniteDuration()) != 0) {
    const std::string said = git.ok() ? ReadAt(errors.fd(), 0, 500).value_or("") : std::string(git.status().message());
    return absl::InvalidArgumentError(absl::StrCat("git cannot read ", directory.string(), " (",
                                                   PrintableLine(said.substr(0, said.find('\n'))), ")"));
  }
  ASSIGN_OR_RETURN(const std::string records, ReadFile(output.path(), 1 << 30));
  return Words(absl::StrSplit(records, '\0', absl::SkipEmpty()));
}

// `records` are those of ls-files --stage or ls-tree.
Words SubmodulesIn(const Words& records) {
  Words paths;
  for (const std::string& record : records) {
    if (record.starts_with("160000 ")) paths.push_back(record.substr(record.find('\t') + 1));
  }
  return paths;
}

// A directory that the repository around it ignores has nothing to do with that repository.
bool BelongsToRepository(const fs::path& directory) {
  if (PathExists(directory / ".git")) return true;
  std::error_code error;
  for (fs::path above = fs::canonical(directory, error); above.has_relative_path();) {
    above = above.parent_path();
    if (PathExists(above / ".git")) return !Git(directory, {"check-ignore", "--quiet", "."}).ok();
  }
  return false;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as repositories lie within each other.
absl::Status AddIgnored(const fs::path& top, const fs::path& repository, std::set<fs::path>& ignored) {
  const fs::path directory = top / repository;
  const absl::StatusOr<Words> tracked = Git(directory, {"ls-files", "-z", "--stage"});
  if (!tracked.ok())
    return absl::InvalidArgumentError(
        absl::StrCat(tracked.status().message(),
                     ", so it cannot tell which files to leave out; mend that, or give a copy without .git"));
  ASSIGN_OR_RETURN(const Words own,
                   Git(directory, {"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"}));
  for (const std::string& path : own) ignored.insert(repository / std::string(absl::StripSuffix(path, "/")));
  // git lists a repository that it does not track as a directory.
  ASSIGN_OR_RETURN(Words inner, Git(directory, {"ls-files", "-z", "--others", "--exclude-standard"}));
  std::erase_if(inner, [](const std::string& path) { return !path.ends_with("/"); });
  for (const std::string& path : SubmodulesIn(*tracked)) {
    if (ListOrEmpty(directory / path).empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the submodule ", (directory / path).string(),
                       " is not checked out; run 'git submodule update --init --recursive'"));
    }
    inner.push_back(path);
  }
  for (const std::string& path : inner) {
    if (PathExists(directory / path / ".git"))
      RETURN_IF_ERROR(AddIgnored(top, repository / std::string(absl::StripSuffix(path, "/")), ignored));
  }
  return absl::OkStatus();
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree.
absl::Status AddIgnoredOfCheckoutsIn(const fs::path& top, const fs::path& plain, std::set<fs::path>& ignored) {
  for (const fs::path& entry : ListOrEmpty(top / plain)) {
    if (std::error_code error; !fs::is_directory(fs::symlink_status(entry, error))) continue;
    const fs::path name = plain / entry.filename();
    RETURN_IF_ERROR(PathExists(entry / ".git") ? AddIgnored(top, name, ignored)
                                               : AddIgnoredOfCheckoutsIn(top, name, ignored));
  }
  return absl::OkStatus();
}

// git archive would leave out what the repository marks as export-ignore.
absl::Status CheckOut(const fs::path& repository, const std::string& ref, const fs::path& directory) {
  const absl::StatusOr<Words> found = Git(repository, {"rev-parse", "--verify", "--end-of-options", ref + "^{commit}"});
  if (!found.ok() || found->empty())
    return absl::InvalidArgumentError(
        absl::StrCat(found.status().message(), "; give --ref a branch, tag or commit of that repository"));
  ASSIGN_OR_RETURN(const Words prefix, Git(repository, {"rev-parse", "--show-prefix"}));
  const std::string tree = absl::StrCat(LastLine(found->front()), ":", prefix.empty() ? "" : LastLine(prefix.front()));
  ASSIGN_OR_RETURN(const Words records, Git(repository, {"ls-tree", "-rz", "--full-tree", tree}));
  if (const Words submodules = SubmodulesIn(records); !submodules.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(ref), " has the submodule ", submodules.front(),
                     ", whose files are not in that commit; check it out with its submodules, and leave --ref out"));
  }
  RETURN_IF_ERROR(MakeDirectories(directory));
  return Git(repository,
             {"-c", "core.sparseCheckout=false", "-c", "core.autocrlf=false", "-c", "core.symlinks=true", "-c",
              "core.fsmonitor=false", "--work-tree=" + directory.string(), "read-tree", "--reset", "-u", tree},
             directory.string() + ".index")
      .status();
}

}  // namespace

absl::StatusOr<LocalTree> LocalTree::Open(const fs::path& directory, const std::string& ref) {
  LocalTree tree{directory};
  if (ref.empty()) {
    RETURN_IF_ERROR(BelongsToRepository(directory) ? AddIgnored(directory, "", tree.ignored)
                                                   : AddIgnoredOfCheckoutsIn(directory, "", tree.ignored));
    return tree;
  }
  ASSIGN_OR_RETURN(ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  tree.directory = fs::absolute(tree.scratch.emplace(std::move(scratch)).path()) / "tree";
  RETURN_IF_ERROR(CheckOut(directory, ref, tree.directory));
  return tree;
}

}  // namespace wheelfarm
