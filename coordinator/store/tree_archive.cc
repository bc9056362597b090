#include "coordinator/store/tree_archive.h"

#include "common/base/process.h"
#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<std::string> StoreTree(const fs::path& directory, const BlobStore& blobs) {
  constexpr int64_t kMostTreeBytes = int64_t{4} << 30;
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  ASSIGN_OR_RETURN(
      Process tar,
      Process::Start({.argv = {"tar", "--create", "--file=-", "--format=gnu", "--sort=name", "--mtime=@0", "--owner=0",
                               "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX,a-st", "--hard-dereference",
                               "--exclude=.git", "--exclude=__pycache__", "--exclude=./bazel-*",
                               "--exclude=./.tf_configure.bazelrc", "--directory=" + directory.string(), "."},
                      .descriptors = {{1, pipe.write_end.get()}},
                      .inherit_environment = false}));
  pipe.write_end.Close();
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs.StartWriting(kMostTreeBytes));
  RETURN_IF_ERROR(ReadInPieces(pipe.read_end, [&](absl::string_view piece) { return writer.Write(piece); }));
  if (tar.Wait(absl::InfiniteDuration()) != 0) {
    return absl::FailedPreconditionError("the coordinator cannot read the source tree " + directory.string() +
                                         "; restore it, or correct `tree` in the catalog");
  }
  ASSIGN_OR_RETURN(const v1::Blob blob, writer.Commit());
  return blob.sha256();
}

}  // namespace wheelfarm
