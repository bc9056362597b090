#include "coordinator/cache/bazel_cache.h"

#include <absl/strings/escaping.h>

#include "bazel/remote_execution.pb.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxOutputTreeBytes = 64 << 20;
constexpr char kEmptySha256[] = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

absl::Status IncompleteResultError() { return absl::NotFoundError("no complete result has that key"); }

EntryKey FileKey(const std::string& hash) { return EntryKey::OfFile(absl::HexStringToBytes(hash)); }

bool ParseContents(const CachedBytes& contents, google::protobuf::Message& message) {
  return contents.file.valid() ? message.ParseFromFileDescriptor(contents.file.get())
                               : message.ParseFromString(contents.bytes);
}

// Checks that the cache has every file that a result names, and so marks those files as used.
class CompletenessCheck {
 public:
  CompletenessCheck(EntryStore& store, IoMode mode) : store_(store), mode_(mode) {}

  absl::Status RequireResult(const bazel::ActionResult& result) {
    RETURN_IF_ERROR(RequireFile(result.stdout_digest()));
    RETURN_IF_ERROR(RequireFile(result.stderr_digest()));
    for (const bazel::OutputFile& file : result.output_files()) {
      if (file.contents().empty() && file.legacy_contents().empty()) RETURN_IF_ERROR(RequireFile(file.digest()));
    }
    for (const bazel::OutputDirectory& directory : result.output_directories()) {
      RETURN_IF_ERROR(RequireTree(directory.tree_digest()));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status RequireFile(const bazel::Digest& digest) {
    if (digest.size_bytes() == 0) return absl::OkStatus();
    if (!IsSha256Hex(digest.hash())) return IncompleteResultError();
    return store_.Require(FileKey(digest.hash()), digest.size_bytes(), mode_);
  }

  absl::Status RequireDirectory(const bazel::Directory& directory) {
    for (const bazel::Directory::File& file : directory.files()) RETURN_IF_ERROR(RequireFile(file.digest()));
    return absl::OkStatus();
  }

  absl::Status RequireTree(const bazel::Digest& digest) {
    if (digest.size_bytes() == 0) return absl::OkStatus();
    if (digest.size_bytes() > kMaxOutputTreeBytes) return IncompleteResultError();
    RETURN_IF_ERROR(RequireFile(digest));
    ASSIGN_OR_RETURN(const CachedBytes contents, store_.Read(FileKey(digest.hash()), mode_));
    bazel::Tree tree;
    if (!ParseContents(contents, tree)) return IncompleteResultError();
    for (const bazel::Directory& child : tree.children()) RETURN_IF_ERROR(RequireDirectory(child));
    return RequireDirectory(tree.root());
  }

  EntryStore& store_;
  const IoMode mode_;
};

absl::StatusOr<CachedBytes> GetResult(EntryStore& store, const EntryKey& key, IoMode mode) {
  ASSIGN_OR_RETURN(CachedBytes contents, store.Read(key, mode));
  bazel::ActionResult result;
  // Empty contents would parse as a result with no outputs.
  if ((!contents.file.valid() && contents.bytes.empty()) || !ParseContents(contents, result))
    return IncompleteResultError();
  RETURN_IF_ERROR(CompletenessCheck(store, mode).RequireResult(result));
  return contents;
}

}  // namespace

absl::StatusOr<std::unique_ptr<BazelCache>> BazelCache::Open(const fs::path& directory, int64_t max_bytes,
                                                             const CacheGrants& grants) {
  std::error_code error;
  if (fs::is_regular_file(directory, error)) fs::remove(directory, error);
  // The coordinator must start on a full disk, and the store creates the directory later.
  if (absl::Status created = MakeDirectories(directory); !created.ok() && !absl::IsResourceExhausted(created))
    return created;
  return std::unique_ptr<BazelCache>(new BazelCache(directory, max_bytes, grants));
}

absl::StatusOr<CachedBytes> BazelCache::Get(const CacheGrant& grant, const CacheKey& key, IoMode mode) {
  if (!key.is_result) return key.hash == kEmptySha256 ? CachedBytes{} : store_.Read(FileKey(key.hash), mode);
  absl::StatusOr<CachedBytes> own = GetResult(store_, EntryKey::OfResult(grant.name_space, key.hash), mode);
  if (!absl::IsNotFound(own.status()) || grant.fallback_name_space.empty()) return own;
  return GetResult(store_, EntryKey::OfResult(grant.fallback_name_space, key.hash), mode);
}

absl::Status BazelCache::RequireFile(const std::string& hash, int64_t size_bytes) {
  if (hash == kEmptySha256 && size_bytes == 0) return absl::OkStatus();
  return store_.Require(FileKey(hash), size_bytes, IoMode::kBlocking);
}

std::unique_ptr<CacheUpload> BazelCache::StartPut(const CacheGrant& grant, const CacheKey& key,
                                                  int64_t expected_bytes) {
  const EntryKey entry_key = key.is_result ? EntryKey::OfResult(grant.name_space, key.hash) : FileKey(key.hash);
  return std::make_unique<CacheUpload>(store_, entry_key, grant.job_id, expected_bytes, key.max_bytes());
}

}  // namespace wheelfarm
