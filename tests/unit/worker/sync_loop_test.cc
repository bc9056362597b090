#include "worker/sync/sync_loop.h"

#include <absl/strings/str_join.h>

#include <deque>

#include "common/base/clock.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// Answers Sync from a list, and then stops the worker. It implements no other call.
class FakeCoordinatorClient : public CoordinatorClient {
 public:
  absl::StatusOr<v1::SyncResponse> Sync(const v1::SyncRequest& request, absl::Duration,
                                        const CancellationToken&) override {
    requests.push_back(request);
    if (replies.empty()) {
      stop.Cancel();
      return absl::CancelledError("stopped");
    }
    absl::StatusOr<v1::SyncResponse> reply = replies.front();
    replies.pop_front();
    return reply;
  }

  using Stop = const CancellationToken&;
  using Text = const std::string&;
  const Endpoint& endpoint() const override { return endpoint_; }
  absl::StatusOr<v1::AppendLogResponse> AppendLog(const v1::AppendLogRequest&, Stop) override { return unused_; }
  absl::Status DownloadSource(Text, Text, const fs::path&, Stop) override { return unused_; }
  absl::StatusOr<v1::FindLayersResponse> FindLayers(const v1::FindLayersRequest&, Stop) override { return unused_; }
  absl::Status DownloadLayer(Text, Text, const fs::path&, Stop) override { return unused_; }
  absl::Status KeepLayers(const v1::KeepLayersRequest&, Stop) override { return unused_; }
  absl::StatusOr<v1::OpenCacheResponse> OpenCache(const v1::OpenCacheRequest&, Stop) override { return unused_; }
  absl::StatusOr<v1::LabTest> GetLabTest(const v1::LabTestRequest&, Stop) override { return unused_; }
  absl::StatusOr<std::string> UploadLayer(const fs::path&, Stop) override { return unused_; }
  absl::StatusOr<std::string> UploadWheel(const fs::path&, Stop) override { return unused_; }
  absl::Status KeepWheel(const v1::KeepWheelRequest&, Stop) override { return unused_; }
  absl::Status FinishAttempt(const v1::FinishAttemptRequest&, Stop) override { return unused_; }

  absl::StatusOr<v1::TakeActionsResponse> TakeActions(const v1::TakeActionsRequest&, Stop) override { return unused_; }
  absl::Status FinishAction(const v1::FinishActionRequest&, Stop) override { return unused_; }

  std::deque<absl::StatusOr<v1::SyncResponse>> replies;
  std::vector<v1::SyncRequest> requests;
  CancellationToken stop;

 private:
  const Endpoint endpoint_{};
  const absl::Status unused_ = absl::UnimplementedError("");
};

// Records what the loop does. An attempt ends when it is stopped, or at once if its id is "quick".
class FakeHost : public SyncLoop::Host {
 public:
  v1::Worker Describe() override { return {}; }
  std::unique_ptr<SyncLoop::Attempt> Start(const v1::Assignment& assignment) override {
    events.push_back("start " + assignment.attempt_id());
    return std::make_unique<FakeAttempt>(*this, assignment.attempt_id());
  }
  void Report(const v1::FinishAttemptRequest& report) override {
    events.push_back(v1::Attempt::State_Name(report.state()) + " " + report.attempt_id());
  }

  void Help(const std::vector<v1::HelpAssignment>& assignments) override { helped = assignments.size(); }

  std::vector<std::string> events;
  std::size_t helped = 0;

 private:
  struct FakeAttempt : SyncLoop::Attempt {
    FakeAttempt(FakeHost& host, std::string id) : host(host), id(std::move(id)) {}
    void Stop() override {
      if (!std::exchange(is_stopped, true)) host.events.push_back("stop " + id);
    }
    bool HasEnded() const override { return is_stopped || id == "quick"; }

    FakeHost& host;
    std::string id;
    bool is_stopped = false;
  };
};

class SyncLoopTest : public testing::Test {
 protected:
  static v1::SyncResponse Assign(const std::vector<std::string>& ids) {
    v1::SyncResponse response;
    for (const std::string& id : ids) response.add_assignments()->set_attempt_id(id);
    return response;
  }

  absl::Status RunLoop() {
    return RunSyncLoop(loop, client, client.stop, [&] { host.events.emplace_back("joined"); });
  }

  FakeCoordinatorClient client;
  FakeHost host;
  const absl::Time start = SteadyNow();
  SyncLoop loop{host, "run", /*max_idle=*/absl::Hours(1), start};
};

TEST_F(SyncLoopTest, RunsWhatIsAssignedAndHandsTheRestBackWhenStopped) {
  client.replies = {Assign({}), Assign({"a"}), Assign({"a", "b"}), Assign({"b"})};
  EXPECT_TRUE(RunLoop().ok());
  EXPECT_THAT(host.events, ElementsAre("joined", "start a", "start b", "stop a", "stop b"));
  std::vector<std::string> running;
  for (const v1::SyncRequest& request : client.requests) running.push_back(absl::StrJoin(request.attempt_ids(), ""));
  EXPECT_THAT(running, ElementsAre("", "", "a", "ab", "b", "b"));
  EXPECT_FALSE(client.requests.front().wait());
  EXPECT_TRUE(client.requests.back().leaving());
}

TEST_F(SyncLoopTest, AWorkerThatNeverJoinedDoesNotDeregister) {
  client.replies = {absl::UnauthenticatedError("bad token")};
  EXPECT_TRUE(absl::IsUnauthenticated(RunLoop()));
  EXPECT_EQ(client.requests.size(), 1U);
  EXPECT_THAT(host.events, ElementsAre());
}

TEST_F(SyncLoopTest, ARevokedTokenStopsTheAttempts) {
  client.replies = {Assign({"a"}), absl::UnauthenticatedError("revoked")};
  EXPECT_TRUE(absl::IsUnauthenticated(RunLoop()));
  EXPECT_THAT(host.events, Contains("stop a"));
}

TEST_F(SyncLoopTest, ReportsAFaultForAnAttemptThatEndedAndIsStillAssigned) {
  client.replies = {Assign({"quick"}), Assign({"quick"})};
  EXPECT_TRUE(RunLoop().ok());
  EXPECT_THAT(host.events, Contains("WORKER_FAULT quick"));
}

TEST_F(SyncLoopTest, GivesUpOnAnUnreachableCoordinatorOnlyBeforeJoining) {
  const absl::Status unreachable = absl::UnavailableError("no answer");
  EXPECT_FALSE(loop.HandleReply(unreachable, start + absl::Seconds(9)).end);
  EXPECT_EQ(loop.HandleReply(unreachable, start + absl::Seconds(10)).end, unreachable);
  loop.HandleReply(Assign({"a"}), start + absl::Seconds(11));
  EXPECT_FALSE(loop.HandleReply(unreachable, start + absl::Hours(100)).end);
  EXPECT_THAT(host.events, ElementsAre("start a"));
}

TEST_F(SyncLoopTest, EndsAfterItsIdleTime) {
  loop.HandleReply(Assign({}), start);
  EXPECT_FALSE(loop.HandleReply(Assign({}), start + absl::Minutes(59)).end);
  EXPECT_EQ(loop.HandleReply(Assign({}), start + absl::Minutes(60)).end, absl::OkStatus());
}

}  // namespace
}  // namespace wheelfarm
