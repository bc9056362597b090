#include "coordinator/cache/bazel_cache.h"

#include <absl/algorithm/container.h>
#include <fcntl.h>

#include "bazel/action_result.pb.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMostResultBytes = 16 << 20;
constexpr int64_t kMostTreeBytes = 64 << 20;
constexpr int64_t kMostFileBytes = int64_t{16} << 30;

bool Has(const BlobStore& files, const bazel::Digest& digest) {
  if (digest.size_bytes() == 0) return true;  // Bazel never asks for the empty file.
  const absl::StatusOr<fs::path> path = files.Find(digest.hash());
  std::error_code error;
  return path.ok() && std::cmp_equal(fs::file_size(*path, error), digest.size_bytes());
}

bool HasTree(const BlobStore& files, const bazel::Digest& digest) {
  if (!Has(files, digest)) return false;
  if (digest.size_bytes() == 0) return true;
  const absl::StatusOr<std::string> bytes = ReadFile(files.Find(digest.hash()).value_or(""), kMostTreeBytes);
  bazel::Tree tree;
  if (!bytes.ok() || !tree.ParseFromString(*bytes)) return false;
  const auto is_whole = [&](const bazel::Directory& directory) {
    return absl::c_all_of(directory.files(), [&](const bazel::File& file) { return Has(files, file.digest()); });
  };
  return is_whole(tree.root()) && absl::c_all_of(tree.children(), is_whole);
}

bool IsComplete(const BlobStore& files, const std::string& bytes) {
  bazel::ActionResult result;
  // A power cut can leave an empty file, which would parse as a result with no outputs.
  if (bytes.empty() || !result.ParseFromString(bytes)) return false;
  const auto has_file = [&](const bazel::OutputFile& file) {
    return !file.contents().empty() || !file.legacy_contents().empty() || Has(files, file.digest());
  };
  const auto has_directory = [&](const bazel::OutputDirectory& directory) {
    return HasTree(files, directory.tree_digest());
  };
  return Has(files, result.stdout_digest()) && Has(files, result.stderr_digest()) &&
         absl::c_all_of(result.output_files(), has_file) && absl::c_all_of(result.output_directories(), has_directory);
}

}  // namespace

absl::StatusOr<BazelCache> BazelCache::Open(const fs::path& directory) {
  ASSIGN_OR_RETURN(BlobStore files, BlobStore::Open(directory / "cas", BlobStore::Durability::kUnsynced));
  return BazelCache(directory / "ac", std::move(files));
}

absl::StatusOr<Fd> BazelCache::Get(const std::string& name_space, const CacheKey& key) const {
  if (!key.is_result) return files_.OpenBlob(key.hash);
  if (absl::StatusOr<Fd> file = OpenFile(ShardedPath(results_ / name_space, key.hash), O_RDONLY); file.ok()) {
    if (IsComplete(files_, ReadAt(*file, 0, kMostResultBytes).value_or(""))) return file;
  }
  return absl::NotFoundError("no complete result has that key");
}

absl::StatusOr<BlobStore::Writer> BazelCache::StartPut(const CacheKey& key) const {
  return files_.StartWriting(key.is_result ? kMostResultBytes : kMostFileBytes);
}

absl::Status BazelCache::FinishPut(const std::string& name_space, const CacheKey& key,
                                   BlobStore::Writer& writer) const {
  return key.is_result ? writer.CommitAs(ShardedPath(results_ / name_space, key.hash))
                       : writer.Commit(key.hash).status();
}

}  // namespace wheelfarm
