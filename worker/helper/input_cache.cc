#include "worker/helper/input_cache.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <unistd.h>

#include <optional>

#include "common/base/status.h"
#include "common/reapi/protocol.h"

namespace wheelfarm {
namespace {

// This limits the listings that are new in one action. TensorFlow's headers need about 1 MiB.
constexpr int64_t kMaxListingBytes = 16 << 20;
// A parsed listing can take fifty times its size, and this is enough for 20,000 files in one directory.
constexpr int64_t kMaxOneListingBytes = 2 << 20;
constexpr std::size_t kMaxDirectoryCacheBytes = 64 << 20;
constexpr std::size_t kBytesPerEntry = 200;

absl::Status MalformedInputsError(absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("the action's inputs ", why));
}

// A hard link shares its file's mode, so a blob is stored once for each mode. An empty file is not stored, since a file
// can have only so many links.
std::string StoredNameOf(const bazel::Directory::File& file) {
  return absl::StrCat(file.digest().size_bytes() == 0 ? "" : file.digest().hash(), file.is_executable() ? "x" : "");
}

mode_t InputMode(bool is_executable) { return is_executable ? 0555 : 0444; }

}  // namespace

bool IsPlainFileName(absl::string_view name) {
  return !name.empty() && name != "." && name != ".." && !absl::StrContains(name, '/') &&
         !absl::StrContains(name, '\0');
}

absl::StatusOr<std::shared_ptr<const InputDirectory>> InputCache::Load(const bazel::Digest& root,
                                                                       const CancellationToken& stop) {
  const MutexLock lock(mutex_);
  if (bytes_in_memory_ > kMaxDirectoryCacheBytes) {
    directories_.clear();
    bytes_in_memory_ = 0;
  }
  ASSIGN_OR_RETURN(const Listings listings, FetchListings(root, stop));
  for (const bool are_executable : {false, true}) RETURN_IF_ERROR(FetchFiles(listings, are_executable, stop));
  return Resolve(root.hash(), listings, 0);
}

absl::StatusOr<InputCache::Listings> InputCache::FetchListings(const bazel::Digest& root,
                                                               const CancellationToken& stop) {
  Listings listings;
  std::vector<bazel::Digest> level;
  int64_t total_bytes = 0;
  const auto want = [&](const bazel::Digest& digest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    RETURN_IF_ERROR(CheckDigest(digest));
    if (directories_.contains(digest.hash()) || !listings.try_emplace(digest.hash()).second) return absl::OkStatus();
    if (digest.size_bytes() > std::min(kMaxOneListingBytes, kMaxListingBytes - total_bytes))
      return MalformedInputsError("have too many names");
    total_bytes += digest.size_bytes();
    level.push_back(digest);
    return absl::OkStatus();
  };
  std::string bytes;
  int64_t entries = 0;
  const auto parse = [&](const bazel::Digest& digest, absl::string_view piece, bool is_last) {
    absl::StrAppend(&bytes, piece);
    if (!is_last) return absl::OkStatus();
    bazel::Directory& listing = listings[digest.hash()];
    if (!listing.ParseFromString(std::exchange(bytes, ""))) return MalformedInputsError("have a malformed directory");
    listing.DiscardUnknownFields();
    entries += listing.files_size() + listing.directories_size() + listing.symlinks_size();
    return entries > kMaxEntries ? MalformedInputsError("have too many names") : absl::OkStatus();
  };
  RETURN_IF_ERROR(want(root));
  for (int depth = 0; !level.empty(); ++depth) {
    if (depth > kMaxDepth) return MalformedInputsError("are too deep");
    const std::vector<bazel::Digest> parents = std::exchange(level, {});
    RETURN_IF_ERROR(source_.ReadBlobs(parents, parse, stop));
    for (const bazel::Digest& parent : parents) {
      // This is a copy, since adding a listing moves the others.
      const auto children = listings[parent.hash()].directories();
      for (const bazel::Directory::Subdirectory& child : children) RETURN_IF_ERROR(want(child.digest()));
    }
  }
  return listings;
}

absl::Status InputCache::FetchFiles(const Listings& listings, bool are_executable, const CancellationToken& stop) {
  std::vector<bazel::Digest> wanted;
  absl::flat_hash_set<absl::string_view> seen;
  int64_t free_bytes = free_bytes_;
  for (const auto& [hash, listing] : listings) {
    for (const bazel::Directory::File& file : listing.files()) {
      if (file.is_executable() != are_executable || file.digest().size_bytes() == 0) continue;
      RETURN_IF_ERROR(CheckDigest(file.digest()));
      if (files_.contains(StoredNameOf(file)) || !seen.insert(file.digest().hash()).second) continue;
      if ((free_bytes -= file.digest().size_bytes()) < 0) return MalformedInputsError("are over the limit on disk");
      wanted.push_back(file.digest());
    }
  }
  Fd partial;
  const auto store = [&](const bazel::Digest& digest, absl::string_view piece, bool is_last)
                         ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) -> absl::Status {
    const std::string name = absl::StrCat(digest.hash(), are_executable ? "x" : "");
    if (!partial.valid()) {
      const fs::path path = directory_ / name;
      unlink(path.c_str());  // A broken download may have left a part.
      ASSIGN_OR_RETURN(partial, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, InputMode(are_executable)));
    }
    RETURN_IF_ERROR(WriteAll(partial, piece));
    if (!is_last) return absl::OkStatus();
    partial.Close();
    files_.insert(name);
    free_bytes_ -= digest.size_bytes();
    return absl::OkStatus();
  };
  return source_.ReadBlobs(wanted, store, stop);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited.
absl::StatusOr<std::shared_ptr<const InputDirectory>> InputCache::Resolve(const std::string& hash,
                                                                          const Listings& listings, int level) {
  if (const auto known = directories_.find(hash); known != directories_.end()) return known->second;
  if (level > kMaxDepth) return MalformedInputsError("are too deep");
  using Entry = InputDirectory::Entry;
  const bazel::Directory& listing = listings.at(hash);
  const auto directory = std::make_shared<InputDirectory>();
  directory->hash = hash;
  bool has_valid_names = true;
  const auto add = [&](const std::string& name, const Entry& entry) {
    has_valid_names = has_valid_names && IsPlainFileName(name) && directory->entries.emplace(name, entry).second;
    ++directory->total_entries;
  };
  for (const auto& file : listing.files()) add(file.name(), {Entry::kFile, StoredNameOf(file)});
  for (const auto& link : listing.symlinks()) add(link.name(), {Entry::kSymlink, link.target()});
  for (const auto& child : listing.directories()) {
    ASSIGN_OR_RETURN(std::shared_ptr<const InputDirectory> below, Resolve(child.digest().hash(), listings, level + 1));
    directory->total_entries += below->total_entries;
    directory->depth = std::max(directory->depth, below->depth + 1);
    add(child.name(), {Entry::kDirectory, "", std::move(below)});
  }
  if (!has_valid_names) return MalformedInputsError("have a name that is repeated, or is not a file's");
  if (directory->total_entries > kMaxEntries) return MalformedInputsError("have too many names");
  if (directory->depth > kMaxDepth) return MalformedInputsError("are too deep");
  bytes_in_memory_ += listing.ByteSizeLong() + kBytesPerEntry * (directory->entries.size() + 1);
  return directories_[hash] = directory;
}

absl::Status InputCache::LinkFile(const InputDirectory::Entry& file, const std::string& path) const {
  if (file.value.size() <= 1)
    return OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, InputMode(!file.value.empty())).status();
  const std::string stored = absl::StrCat(directory_.native(), "/", file.value);
  return link(stored.c_str(), path.c_str()) == 0 ? absl::OkStatus() : SystemError(errno, "cannot link an input");
}

}  // namespace wheelfarm
