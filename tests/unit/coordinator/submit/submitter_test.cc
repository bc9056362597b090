#include "coordinator/submit/submitter.h"

#include "coordinator/api/queries.h"
#include "coordinator/auth/upload_quota.h"
#include "tests/unit/coordinator/scheduler/scheduler_fixture.h"

namespace wheelfarm {
namespace {

class SubmitterTest : public SchedulerTest {
 protected:
  absl::StatusOr<v1::SubmitResponse> SubmitAs(const std::string& user, const v1::Request& request) const {
    v1::SubmitRequest submission;
    *submission.mutable_request() = request;
    return submitter.Submit(User(user), submission);
  }

  // Uploads a patch as ann, and returns a request for the sample with that patch.
  v1::Request RequestWithPatchOfAnn() {
    const std::string text = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n";
    v1::Blob blob;
    blob.set_sha256(Must(blobs.Put(text)));
    Must(UploadQuota(*database, 1 << 20).Receive(User("ann"), [&](UploadQuota::Charge) { return blob; }));
    v1::Request request = RequestOf("--sample --patch own.patch");
    request.mutable_patch(0)->set_sha256(blob.sha256());
    return request;
  }

  const CancellationToken stop{};
  const SourcePolicy source_policy{.patchers = {"ann", "bob"}};
  const BlobStore blobs = Must(BlobStore::Open(directory / "blobs"));
  const std::unique_ptr<Tokens> tokens = Must(Tokens::Open(directory.path(), *database, /*is_private=*/false));
  const std::unique_ptr<LayerStore> layers =
      Must(LayerStore::Open(directory / "layers", *database, absl::Now, {}, [](const LayerStore::Layers&) {}));
  const WheelRepository wheels{{"http://farm:1"}, ShippedCatalog(), *database, blobs, scheduler->reader(), *tokens};
  const std::unique_ptr<LabRegistry> lab = *LabRegistry::Open(*database, ShippedCatalog(), {});
  const FarmPlanner planner{ShippedCatalog(), *database, *layers, scheduler->reader(), *lab};
  const Submitter submitter{source_policy, *database, blobs, *scheduler, planner, wheels, stop};
  const JobQueries jobs{ShippedCatalog(), *database, scheduler->reader(), wheels};
};

TEST_F(SubmitterTest, TheSameRequestJoinsTheJobAndLaterGetsItsWheelWithAPipLine) {
  EXPECT_EQ(Must(SubmitAs("ann", RequestOf("--sample"))).outcome(), v1::SubmitResponse::CREATED);
  EXPECT_EQ(Must(SubmitAs("bob", RequestOf("--sample"))).outcome(), v1::SubmitResponse::JOINED);
  Must(Succeed(Sync("one")));
  const v1::SubmitResponse again = Must(SubmitAs("cat", RequestOf("--sample")));
  EXPECT_EQ(again.outcome(), v1::SubmitResponse::ALREADY_BUILT);
  EXPECT_THAT(again.job().wheel().pip_command(), HasSubstr("--trusted-host farm:1"));
}

TEST_F(SubmitterTest, OnlyItsUploaderCanBuildWithAPatchOrReadTheRequest) {
  const v1::Request request = RequestWithPatchOfAnn();
  EXPECT_EQ(SubmitAs("cat", request).status().code(), absl::StatusCode::kPermissionDenied);
  EXPECT_EQ(SubmitAs("bob", request).status().code(), absl::StatusCode::kNotFound);
  const int64_t id = Must(SubmitAs("ann", request)).job().id();
  EXPECT_TRUE(Must(jobs.Get(User("ann"), id)).has_request());
  EXPECT_FALSE(Must(jobs.Get(User("bob"), id)).has_request());
  EXPECT_EQ(submitter.Retry(User("bob"), Proto<v1::RetryJobRequest>("job_id: 1")).status().code(),
            absl::StatusCode::kPermissionDenied);
}

TEST_F(SubmitterTest, EqualCellsOfABatchShareAJobWhichOnlyTheBatchsOwnerCancels) {
  v1::SubmitBatchRequest request;
  for (int cell = 0; cell < 2; ++cell) *request.add_cells()->mutable_request() = RequestOf("--sample");
  const v1::Batch batch = Must(submitter.SubmitBatch(User("ann"), request));
  EXPECT_EQ(batch.cells(0).job_id(), batch.cells(1).job_id());
  EXPECT_EQ(submitter.CancelBatch(User("bob"), batch.id()).status().code(), absl::StatusCode::kPermissionDenied);
  EXPECT_EQ(Job().state(), v1::Job::WAITING);
  Must(submitter.CancelBatch(User("ann"), batch.id()));
  EXPECT_EQ(Job().state(), v1::Job::CANCELLED);
}

}  // namespace
}  // namespace wheelfarm
