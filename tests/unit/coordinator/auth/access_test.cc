#include "common/net/address.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/source_policy.h"
#include "coordinator/auth/tokens.h"
#include "tests/unit/coordinator/scheduler/scheduler_fixture.h"

namespace wheelfarm {
namespace {

absl::Status MayBuild(const SourcePolicy& rules, const std::string& flags, const Caller& caller = User("ann")) {
  return rules.CheckMayBuild(caller, Must(ResolveFlags(flags)).spec());
}

TEST(SourcePolicyTest, ASubmitterBuildsTheCatalogAndWhatIsListedAndNothingThatOnlyLooksListed) {
  const SourcePolicy rules{.sources = {"https://git.test/lab/", "https://git.test/one/fork.git"}, .patchers = {"ann"}};
  for (const char* flags :
       {"", "--pip numpy<2", "--source https://git.test/lab/tf --ref main",
        "--source https://GIT.test/one/fork --ref main", "--source https://git.test/one/fork.git --ref main",
        "--pip git+https://git.test/lab/six.git@main"}) {
    EXPECT_EQ(MayBuild(rules, std::string("--tf 2.15 ") + flags), absl::OkStatus()) << flags;
  }
  for (const char* flags :
       {"--ref master", "--source https://git.test/laboratory/tf --ref main",
        "--source https://git.test/one/fork2 --ref main", "--source https://git.test/lab/../evil/tf --ref main",
        "--source https://git.test/lab/%2E%2e/evil --ref main", "--source http://git.test/lab/tf --ref main",
        "--source https://git.test.evil.test/lab/tf --ref main", "--pip https://evil.test/a.whl",
        "--pip 'six @ git+https://evil.test/six#https://git.test/lab/'"}) {
    EXPECT_THAT(MayBuild(rules, std::string("--tf 2.15 ") + flags).ToString(), HasSubstr("`sources`")) << flags;
    EXPECT_EQ(MayBuild(rules, std::string("--tf 2.15 ") + flags, Administrator()), absl::OkStatus()) << flags;
  }
}

TEST(SourcePolicyTest, OnlyPatchersSendCodeOfTheirOwn) {
  for (const char* flags : {"--sample --patch a", "--sample --pip six", "--sample --toolchain-patch a",
                            "--sample --bazel-flag=--copt=-g"}) {
    EXPECT_THAT(MayBuild({.sources = {"*"}, .patchers = {"bob"}}, flags).ToString(), HasSubstr("`patchers`")) << flags;
    EXPECT_EQ(MayBuild({.patchers = {"bob", "ann"}}, flags), absl::OkStatus()) << flags;
  }
  EXPECT_EQ(MayBuild({}, "--sample"), absl::OkStatus()) << "the catalog's tree is not the asker's";
}

class RateLimiterTest : public testing::Test {
 protected:
  absl::Time now = absl::FromUnixSeconds(1000);
  RateLimiter calls{{.per_second = 10, .at_once = 4, .stall = absl::Seconds(60)}, [this] { return now; }};
};

TEST_F(RateLimiterTest, EachCallerHasItsOwnRate) {
  const auto admitted = [&](const Caller& caller) {
    int count = 0;
    for (int i = 0; i < 1000; ++i) count += calls.Admit(caller, nullptr).ok() ? 1 : 0;
    return count;
  };
  EXPECT_EQ(admitted(User("ann")), 50);
  for (const Caller& other : {User("bob"), WorkerCalled("a"), WorkerCalled("b"), Caller{.address = "10.0.0.1"},
                              Caller{.address = "10.0.0.2"}})
    EXPECT_EQ(admitted(other), 50);
  now += absl::Seconds(2);
  calls.Tick();
  EXPECT_EQ(admitted(User("ann")), 20);
}

TEST_F(RateLimiterTest, CallsInProgressAreCountedAndOnlyStalledOrRevokedOnesAreCutOff) {
  std::vector<int> cut;
  std::vector<std::unique_ptr<RateLimiter::Permit>> tickets(4);
  for (int i = 0; i < 4; ++i) tickets[i] = Must(calls.Admit(User("ann"), [&cut, i] { cut.push_back(i); }));
  EXPECT_TRUE(absl::IsResourceExhausted(calls.Admit(User("ann"), nullptr).status()));
  tickets[0] = Must(calls.Admit(User("bob"), [&] { cut.push_back(0); }));
  EXPECT_TRUE(calls.Admit(User("ann"), nullptr).ok());
  tickets[1]->AwaitClient([] { return true; });
  tickets[2]->AwaitClient([&] {
    now += absl::Seconds(61);
    calls.Tick();
    return false;
  });
  calls.CancelCallsOfToken("bob");
  EXPECT_THAT(cut, ElementsAre(2, 0));
}

TEST(TokensTest, ATokenOutlastsARestartAndSoDoesItsRevocation) {
  const TempDirectory state;
  const std::unique_ptr<Database> database = Must(Database::Open(state / "farm.db"));
  const auto open = [&] { return Must(Tokens::Open(state.path(), *database, /*is_private=*/false)); };
  const std::string replaced = "Bearer " + Must(open()->Create("ann", v1::Token::SUBMITTER)).token();
  const std::string ann = "Bearer " + Must(open()->Create("ann", v1::Token::SUBMITTER)).token();
  const std::string worker = "Bearer " + Must(ReadFile(state / "worker.token"));
  EXPECT_FALSE(open()->Identify(replaced).ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(open()->Create("ann", v1::Token::ADMINISTRATOR).status()));
  for (const auto& [name, header] : {std::pair{"ann", ann}, {"worker", worker}}) {
    EXPECT_EQ(Must(open()->Identify(header)).name, name);
    EXPECT_TRUE(Must(open()->Revoke(name)));
    EXPECT_TRUE(absl::IsUnauthenticated(open()->Identify(header).status()));
  }
}

TEST(HostPortTest, ANameThatOnlyLooksLikeLoopbackIsNot) {
  EXPECT_TRUE(HostPort{"127.8.0.1"}.IsLoopback());
  EXPECT_FALSE(HostPort{"127.lab.example"}.IsLoopback());
}

}  // namespace
}  // namespace wheelfarm
