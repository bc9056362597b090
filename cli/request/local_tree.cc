#include "cli/request/local_tree.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

absl::Status GitError(const fs::path& directory, absl::string_view output) {
  return absl::InvalidArgumentError(absl::StrCat("git cannot read ", directory.string(), " (",
                                                 PrintableLine(output.substr(0, output.find('\n'))), ")"));
}

// Returns the records that git prints with -z. Standard error has its own file, so that no warning becomes a record.
absl::StatusOr<Strings> RunGit(const fs::path& directory, const Strings& arguments, const fs::path& index = {}) {
  Strings argv = {"git", "-C", directory};
  if (!index.empty()) argv.insert(argv.begin(), {"env", absl::StrCat("GIT_INDEX_FILE=", index.string())});
  absl::c_copy(arguments, std::back_inserter(argv));
  ASSIGN_OR_RETURN(const TempFile output, TempFile::Create(SystemTempDirectory(), 0600));
  ASSIGN_OR_RETURN(const TempFile errors, TempFile::Create(SystemTempDirectory(), 0600));
  absl::StatusOr<Process> git =
      Process::Start({.argv = argv, .descriptors = {{1, output.fd().get()}, {2, errors.fd().get()}}});
  if (!git.ok()) return GitError(directory, git.status().message());
  if (git->Wait(absl::InfiniteDuration()) != 0) {
    const absl::StatusOr<std::string> message = ReadAt(errors.fd(), 0, 500);
    return GitError(directory, message.ok() ? *message : absl::string_view());
  }
  ASSIGN_OR_RETURN(const std::string records, ReadFile(output.path(), 1 << 30));
  return Strings(absl::StrSplit(records, '\0', absl::SkipEmpty()));
}

// `records` is the output of ls-files --stage or of ls-tree, where a submodule has the mode 160000.
Strings SubmodulePaths(const Strings& records) {
  Strings paths;
  for (const std::string& record : records) {
    if (record.starts_with("160000 ")) paths.push_back(record.substr(record.find('\t') + 1));
  }
  return paths;
}

// A directory that the repository around it ignores has nothing to do with that repository.
bool BelongsToRepository(const fs::path& directory) {
  if (PathExists(directory / ".git")) return true;
  std::error_code error;
  for (fs::path parent = fs::canonical(directory, error); parent.has_relative_path();) {
    parent = parent.parent_path();
    if (PathExists(parent / ".git")) return !RunGit(directory, {"check-ignore", "--quiet", "."}).ok();
  }
  return false;
}

// NOLINTNEXTLINE(misc-no-recursion): it recurses once for each nested repository.
absl::Status AddIgnored(const fs::path& root, const fs::path& repository, std::set<fs::path>& ignored) {
  const fs::path directory = root / repository;
  const absl::StatusOr<Strings> tracked = RunGit(directory, {"ls-files", "-z", "--stage"});
  if (!tracked.ok())
    return absl::InvalidArgumentError(
        absl::StrCat(tracked.status().message(),
                     ", so it cannot tell which files to leave out; fix that, or give a copy without .git"));
  ASSIGN_OR_RETURN(const Strings ignored_here,
                   RunGit(directory, {"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"}));
  for (const std::string& path : ignored_here) ignored.insert(repository / std::string(absl::StripSuffix(path, "/")));
  // git lists a repository that it does not track as a directory.
  ASSIGN_OR_RETURN(Strings nested, RunGit(directory, {"ls-files", "-z", "--others", "--exclude-standard"}));
  std::erase_if(nested, [](const std::string& path) { return !path.ends_with("/"); });
  for (const std::string& path : SubmodulePaths(*tracked)) {
    if (ListOrEmpty(directory / path).empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the submodule ", (directory / path).string(),
                       " is not checked out; run 'git submodule update --init --recursive'"));
    }
    nested.push_back(path);
  }
  for (const std::string& path : nested) {
    if (PathExists(directory / path / ".git"))
      RETURN_IF_ERROR(AddIgnored(root, repository / std::string(absl::StripSuffix(path, "/")), ignored));
  }
  return absl::OkStatus();
}

// NOLINTNEXTLINE(misc-no-recursion): it recurses once for each level of the tree.
absl::Status AddIgnoredOfNestedRepositories(const fs::path& root, const fs::path& subdirectory,
                                            std::set<fs::path>& ignored) {
  for (const fs::path& entry : ListOrEmpty(root / subdirectory)) {
    if (std::error_code error; !fs::is_directory(fs::symlink_status(entry, error))) continue;
    const fs::path name = subdirectory / entry.filename();
    RETURN_IF_ERROR(PathExists(entry / ".git") ? AddIgnored(root, name, ignored)
                                               : AddIgnoredOfNestedRepositories(root, name, ignored));
  }
  return absl::OkStatus();
}

// This avoids git archive, which would leave out what the repository marks as export-ignore.
absl::Status CheckOut(const fs::path& repository, const std::string& ref, const fs::path& directory) {
  const absl::StatusOr<Strings> found =
      RunGit(repository, {"rev-parse", "--verify", "--end-of-options", ref + "^{commit}"});
  if (!found.ok() || found->empty())
    return absl::InvalidArgumentError(
        absl::StrCat(found.status().message(), "; give --ref a branch, tag or commit of that repository"));
  ASSIGN_OR_RETURN(const Strings prefix, RunGit(repository, {"rev-parse", "--show-prefix"}));
  const std::string tree = absl::StrCat(LastLine(found->front()), ":", prefix.empty() ? "" : LastLine(prefix.front()));
  ASSIGN_OR_RETURN(const Strings records, RunGit(repository, {"ls-tree", "-rz", "--full-tree", tree}));
  if (const Strings submodules = SubmodulePaths(records); !submodules.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(ref), " has the submodule ", submodules.front(),
                     ", whose files are not in that commit; check it out with its submodules, and leave --ref out"));
  }
  RETURN_IF_ERROR(MakeDirectories(directory));
  return RunGit(repository,
                {"-c", "core.sparseCheckout=false", "-c", "core.autocrlf=false", "-c", "core.symlinks=true", "-c",
                 "core.fsmonitor=false", absl::StrCat("--work-tree=", directory.string()), "read-tree", "--reset", "-u",
                 tree},
                directory.string() + ".index")
      .status();
}

}  // namespace

absl::StatusOr<LocalTree> LocalTree::Open(const fs::path& directory, const std::string& ref) {
  LocalTree tree{directory};
  if (ref.empty()) {
    RETURN_IF_ERROR(BelongsToRepository(directory) ? AddIgnored(directory, "", tree.ignored)
                                                   : AddIgnoredOfNestedRepositories(directory, "", tree.ignored));
    return tree;
  }
  ASSIGN_OR_RETURN(ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  tree.directory = fs::absolute(tree.scratch.emplace(std::move(scratch)).path()) / "tree";
  RETURN_IF_ERROR(CheckOut(directory, ref, tree.directory));
  return tree;
}

}  // namespace wheelfarm
