#include "worker/helper/input_tree.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using InputEntry = InputDirectory::Entry;

// Each directory gets this time once it is right. Adding or removing a name changes it, however soon that happens.
constexpr time_t kUntouchedTime = 946684800;

bool IsInPlace(const InputEntry& wanted, const InputEntry* earlier, unsigned char type) {
  constexpr std::array<unsigned char, 3> kTypes = {DT_REG, DT_LNK, DT_DIR};
  if (type != DT_UNKNOWN && type != kTypes.at(wanted.kind)) return false;
  return wanted.kind == InputEntry::kDirectory ||
         (earlier != nullptr && earlier->kind == wanted.kind && earlier->value == wanted.value);
}

const InputEntry* FindEntry(const InputDirectory* directory, absl::string_view name) {
  if (directory == nullptr) return nullptr;
  const auto found = directory->entries.find(name);
  return found == directory->entries.end() ? nullptr : &found->second;
}

}  // namespace

absl::Status InputTree::Update(const std::shared_ptr<const InputDirectory>& inputs) {
  if (Update(root_, top_, inputs).ok()) return absl::OkStatus();
  // The last action may have made a directory unwritable.
  top_ = {};
  RETURN_IF_ERROR(RemoveTree(root_));
  absl::Status status = Update(root_, top_, inputs);
  if (!status.ok()) top_ = {};
  return status;
}

// NOLINTNEXTLINE(misc-no-recursion): InputCache limits the depth.
absl::Status InputTree::Update(const std::string& path, Node& node,
                               const std::shared_ptr<const InputDirectory>& wanted) {
  struct stat info {};
  const bool exists = lstat(path.c_str(), &info) == 0;
  if (!exists || !S_ISDIR(info.st_mode)) {
    node = {};
    if ((exists && unlink(path.c_str()) != 0) || mkdir(path.c_str(), 0755) != 0)
      return SystemError(errno, "cannot make a directory of inputs");
  }
  const bool is_right =
      node.contents != nullptr && node.contents->hash == wanted->hash && info.st_mtime == kUntouchedTime;
  if (!is_right) {
    RETURN_IF_ERROR(Reconcile(path, node, *wanted));
    node.contents = wanted;
  }
  for (const auto& [name, child] : node.children)
    RETURN_IF_ERROR(Update(absl::StrCat(path, "/", name), *child, wanted->entries.at(name).directory));
  const std::array<timespec, 2> times = {{{kUntouchedTime, 0}, {kUntouchedTime, 0}}};
  if (!is_right && utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0)
    return SystemError(errno, "cannot mark a directory of inputs");
  return absl::OkStatus();
}

// This leaves the subdirectories for Update to make and fill.
absl::Status InputTree::Reconcile(const std::string& path, Node& node, const InputDirectory& wanted) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(path.c_str()), closedir);
  if (listing == nullptr) return SystemError(errno, "cannot read a directory of inputs");
  absl::flat_hash_set<const InputEntry*> in_place;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* found = readdir(listing.get())) {
    const absl::string_view name = found->d_name;
    if (name == "." || name == "..") continue;
    const InputEntry* entry = FindEntry(&wanted, name);
    if (entry != nullptr && IsInPlace(*entry, FindEntry(node.contents.get(), name), found->d_type)) {
      in_place.insert(entry);
    } else if (unlinkat(dirfd(listing.get()), found->d_name, 0) != 0) {
      RETURN_IF_ERROR(RemoveTree(absl::StrCat(path, "/", name)));
    }
  }
  auto earlier = std::exchange(node.children, {});
  for (const auto& [name, entry] : wanted.entries) {
    if (entry.kind == InputEntry::kDirectory) {
      std::unique_ptr<Node>& child = earlier[name];
      node.children[name] = child == nullptr ? std::make_unique<Node>() : std::move(child);
    } else if (in_place.contains(&entry)) {
      continue;
    } else if (entry.kind == InputEntry::kFile) {
      RETURN_IF_ERROR(cache_.LinkFile(entry, absl::StrCat(path, "/", name)));
    } else if (symlinkat(entry.value.c_str(), dirfd(listing.get()), name.c_str()) != 0) {
      return SystemError(errno, "cannot make a link among the inputs");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputTree::Walk(const std::string& path, bool create_parents) const {
  const std::vector<absl::string_view> names = absl::StrSplit(path, '/');
  if (!absl::c_all_of(names, IsPlainFileName))
    return absl::InvalidArgumentError(Quoted(path) + " is not a path within the action's directory");
  std::string on_host = root_;
  for (const absl::string_view name : names) {
    if (create_parents && mkdir(on_host.c_str(), 0755) != 0 && errno != EEXIST)
      return SystemError(errno, "cannot make a directory for an output");
    struct stat info {};
    if (lstat(on_host.c_str(), &info) != 0 || !S_ISDIR(info.st_mode))
      return absl::FailedPreconditionError("something above the output " + Quoted(path) + " is not a directory");
    absl::StrAppend(&on_host, "/", name);
  }
  return on_host;
}

absl::Status InputTree::MakeParents(const std::string& path) const {
  return Walk(path, /*create_parents=*/true).status();
}

absl::StatusOr<Fd> InputTree::OpenOutput(const std::string& path) const {
  ASSIGN_OR_RETURN(const std::string on_host, Walk(path, /*create_parents=*/false));
  struct stat info {};
  if (lstat(on_host.c_str(), &info) != 0) return SystemError(errno, "cannot find an output");
  if (!S_ISREG(info.st_mode))
    return absl::UnimplementedError("helpers return only regular files, and " + Quoted(path) + " is none");
  return OpenFile(on_host, O_RDONLY | O_NOFOLLOW);
}

}  // namespace wheelfarm
