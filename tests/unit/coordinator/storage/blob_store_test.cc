#include "coordinator/storage/blob_store.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class BlobStoreTest : public testing::Test {
 protected:
  const TempDirectory directory;
  const BlobStore blobs = Must(BlobStore::Open(directory / "blobs"));
};

TEST_F(BlobStoreTest, ABlobIsStoredWholeOrNotAtAll) {
  {
    BlobStore::Writer abandoned = Must(blobs.StartWriting(5));
    Must(abandoned.Write("12345"));
    EXPECT_TRUE(absl::IsInvalidArgument(abandoned.Write("6")));
    EXPECT_FALSE(blobs.Find(Sha256Hex("12345")).ok());
  }
  EXPECT_TRUE(fs::is_empty(directory / "blobs/incoming"));
  BlobStore::Writer writer = Must(blobs.StartWriting(5));
  Must(writer.Write("12345"));
  EXPECT_EQ(Must(ReadFile(Must(blobs.Find(Must(writer.Commit()).sha256())))), "12345");
  EXPECT_TRUE(absl::IsNotFound(blobs.Find("../farm.db").status()));
}

}  // namespace
}  // namespace wheelfarm
