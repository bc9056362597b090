#include "worker/cache_relay/cache_relay.h"

#include <absl/strings/str_cat.h>

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <map>

#include "bazel/remote_execution.pb.h"
#include "common/base/mutex.h"
#include "common/base/process.h"
#include "common/net/address.h"
#include "tests/unit/support.h"
#include "tests/unit/worker/loopback.h"

namespace wheelfarm {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using testing::Key;
using testing::Pair;

std::string ResultNaming(const std::string& name) {
  return Proto<bazel::ActionResult>("stdout_digest { hash: '" + name + "' }").SerializeAsString();
}

std::string FilePath(const std::string& bytes) { return "/cas/" + Sha256Hex(bytes); }

// The status and the body.
std::pair<int, std::string> RawRequest(const HostPort& address, const std::string& first_words,
                                       const std::string& body = "") {
  const AddressList found = Must(ResolveAddress(address));
  const Fd client(socket(AF_INET, SOCK_STREAM, 0));
  EXPECT_EQ(connect(client.get(), found->ai_addr, found->ai_addrlen), 0);
  Must(WriteAll(client, absl::StrCat(first_words, " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer own\r\n",
                                     "Connection: close\r\nContent-Length: ", body.size(), "\r\n\r\n", body)));
  std::string reply;
  for (std::string piece; !(piece = ReadSome(client)).empty();) reply += piece;
  return {std::stoi(reply.substr(9, 3)), reply.substr(reply.find("\r\n\r\n") + 4)};
}

// Stores whatever it is given, as a WebDAV server does.
class PlainCache {
 public:
  const HostPort& address() const { return port_.address; }

  // Read these only between calls.
  std::map<std::string, std::string> bodies;
  std::string authorization;
  // The paths of the bodies that it took, in order.
  std::vector<std::string> stored;
  // A PUT of this always gets a 502.
  std::string failing_path;
  std::atomic<int> requests = 0;
  std::atomic<int> puts = 0;
  std::atomic<int> put_status = 201;
  // So many requests get `failure`.
  std::atomic<int> failures_left = 0;
  std::atomic<int> failure = 503;

 private:
  struct Upload : HttpUpload {
    Upload(PlainCache& cache, std::string path) : cache(cache), path(std::move(path)) {}
    absl::Status Write(absl::string_view bytes) override {
      absl::StrAppend(&body, bytes);
      return absl::OkStatus();
    }
    HttpResponse Finish() override {
      const MutexLock lock(cache.mutex_);
      ++cache.puts;
      if (path == cache.failing_path) return {.status = 502};
      if (cache.put_status < 300) {
        cache.bodies[path] = body;
        cache.stored.push_back(path);
      }
      return {.status = cache.put_status};
    }
    PlainCache& cache;
    std::string path;
    std::string body;
  };

  HttpReply Answer(const HttpRequest& request) {
    const MutexLock lock(mutex_);
    authorization = request.authorization;
    ++requests;
    if (failures_left-- > 0) return HttpResponse::Text(failure, "no");
    if (request.method == "PUT") return std::make_unique<Upload>(*this, request.path);
    return bodies.contains(request.path) ? HttpResponse::Bytes(bodies[request.path]) : HttpResponse::Text(404, "miss");
  }

  Mutex mutex_;
  LoopbackPort port_;
  const std::unique_ptr<HttpServer> server_ = Must(HttpServer::Start(
      std::move(port_.listener), HttpServer::Threads::kPool, [this](const HttpRequest& one) { return Answer(one); }));
};

// Gives each connection the same start of a reply, and then hangs up or trickles for ever.
class BrokenCache {
 public:
  BrokenCache(std::string reply, bool trickles)
      : thread_([this, reply = std::move(reply), trickles](const std::stop_token& stop) {
          std::list<Fd> clients;
          while (!stop.stop_requested()) {
            for (const Fd& client : clients) send(client.get(), "x", 1, MSG_NOSIGNAL);
            if (!WaitReadable(port_.listener, Milliseconds(5))) continue;
            Fd client(accept(port_.listener.get(), nullptr, nullptr));
            ReadSome(client);
            send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
            if (trickles) clients.push_back(std::move(client));
          }
        }) {}

  const HostPort& address() const { return port_.address; }

 private:
  LoopbackPort port_;
  std::jthread thread_;
};

struct Relay {
  explicit Relay(const HostPort& upstream, absl::Duration max_wait = Seconds(60), std::vector<std::string> salts = {})
      : cache({"http://" + upstream.ToString() + "/mine", "Bearer secret", std::move(salts)}, max_wait, spooled, stop) {
  }

  std::pair<int, std::string> Get(const std::string& path) const { return RawRequest(port.address, "GET " + path); }
  int Put(const std::string& path, const std::string& body) const {
    return RawRequest(port.address, "PUT " + path, body).first;
  }

  const TempDirectory spool;
  CancellationToken stop;
  LoopbackPort port;
  UploadSpool spooled{spool / "held", {}};
  CacheClient cache;
  const std::unique_ptr<HttpServer> server = Must(StartCacheRelay(std::move(port.listener), cache, spool.path()));
};

class CacheRelayTest : public testing::Test {
 protected:
  PlainCache upstream;
  Relay relay{upstream.address()};
  const std::string action = "/ac/" + Sha256Hex("action");
  const std::string large = std::string(3'000'000, 'x') + "end";
};

TEST_F(CacheRelayTest, AddsTheNamespaceAndTheCredentialAndPassesOnNothingElse) {
  EXPECT_EQ(relay.Put(action, ResultNaming("a")), 200);
  EXPECT_THAT(upstream.bodies, ElementsAre(Key("/mine" + action)));
  EXPECT_EQ(upstream.authorization, "Bearer secret");
  for (const std::string& other : {"GET /../other" + action, "DELETE " + action, "GET " + action + "/.."}) {
    EXPECT_EQ(RawRequest(relay.port.address, other).first, 400);
  }
  EXPECT_EQ(upstream.requests, 1);
}

TEST_F(CacheRelayTest, CarriesBodiesOfAnySizeUnderAnyStatusOfSuccess) {
  const std::pair<std::string, int> cases[] = {{"", 200}, {"small", 201}, {"tiny", 202}, {large, 204}};
  for (const auto& [bytes, status] : cases) {
    upstream.put_status = status;
    EXPECT_EQ(relay.Get(FilePath(bytes)).first, 404);
    EXPECT_EQ(relay.Put(FilePath(bytes), bytes), 200);
    EXPECT_TRUE(relay.Get(FilePath(bytes)) == std::pair(200, bytes)) << status;
  }
  EXPECT_TRUE(fs::is_empty(relay.spool.path()));
  EXPECT_FALSE(relay.cache.was_ever_down() || relay.cache.was_ever_full());
}

TEST_F(CacheRelayTest, OnlyLargeBodiesNeedTheSpool) {
  fs::remove(relay.spool.path());
  EXPECT_EQ(relay.Put(FilePath("small"), "small"), 200);
  EXPECT_THAT(relay.Get(FilePath("small")), Pair(200, "small"));
  EXPECT_EQ(relay.Put(FilePath(large), large), 200);
  EXPECT_EQ(upstream.bodies.size(), 1U);
  upstream.bodies["/mine" + FilePath(large)] = large;
  EXPECT_EQ(relay.Get(FilePath(large)).first, 404);
  EXPECT_FALSE(relay.cache.was_ever_down());
}

TEST_F(CacheRelayTest, LetsNoWrongBodyThroughInEitherDirection) {
  EXPECT_EQ(relay.Put(FilePath("true"), "poison"), 200);
  EXPECT_EQ(upstream.requests, 0);
  upstream.bodies = {{"/mine" + FilePath("true"), "poison"}, {"/mine" + action, "<html>Log in</html>"}};
  EXPECT_EQ(relay.Get(FilePath("true")).first, 404);
  EXPECT_EQ(relay.Get(action).first, 404);
}

TEST_F(CacheRelayTest, WritesResultsUnderTheFirstSaltAndReadsUnderEach) {
  const Relay trusted(upstream.address(), Seconds(60), {"trusted"});
  const Relay guest(upstream.address(), Seconds(60), {"guest", "trusted"});
  trusted.Put(action, ResultNaming("trusted"));
  trusted.Put(FilePath("file"), "file");
  EXPECT_THAT(upstream.bodies, ElementsAre(Key("/mine/ac/" + Sha256Hex("trusted/" + Sha256Hex("action"))),
                                           Key("/mine" + FilePath("file"))));
  EXPECT_THAT(guest.Get(action), Pair(200, ResultNaming("trusted")));
  guest.Put(action, ResultNaming("guest"));
  EXPECT_THAT(guest.Get(action), Pair(200, ResultNaming("guest")));
  EXPECT_THAT(trusted.Get(action), Pair(200, ResultNaming("trusted")));
}

TEST_F(CacheRelayTest, AFullCacheStillGivesHitsAndIsSparedLargeUploads) {
  relay.Put(FilePath("old"), "old");
  upstream.put_status = 507;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(relay.Put(FilePath(large), large), 200);
  EXPECT_EQ(upstream.requests, 2);
  EXPECT_THAT(relay.Get(FilePath("old")), Pair(200, "old"));
  EXPECT_TRUE(relay.cache.was_ever_full());
  EXPECT_FALSE(relay.cache.was_ever_down());
}

TEST_F(CacheRelayTest, AShortOutageLosesNothing) {
  upstream.failures_left = 1;
  relay.Put(FilePath(large), large);
  upstream.failures_left = 1;
  EXPECT_EQ(relay.Get(FilePath(large)).first, 200);
  EXPECT_FALSE(relay.cache.was_ever_down());
}

TEST_F(CacheRelayTest, UsesTheCacheAgainAfterALongOutage) {
  const Relay impatient(upstream.address(), Milliseconds(200));
  upstream.bodies["/mine" + FilePath("file")] = "file";
  upstream.failures_left = 1'000'000;
  EXPECT_EQ(impatient.Get(FilePath("file")).first, 404);
  upstream.failures_left = 0;
  int tries_left = 6000;
  while (impatient.Get(FilePath("file")).first != 200 && --tries_left > 0) absl::SleepFor(Milliseconds(10));
  EXPECT_GT(tries_left, 0);
}

TEST_F(CacheRelayTest, HidesACacheThatFailsCutsTricklesIsSilentOrIsGone) {
  upstream.failures_left = 1'000'000;
  PlainCache refusing;
  refusing.failures_left = 1'000'000;
  refusing.failure = 500;
  const std::string start = "HTTP/1.1 200 OK\r\nContent-Length: 100000000\r\n\r\n" + ResultNaming("half");
  const BrokenCache cutting(start, /*trickles=*/false);
  const BrokenCache trickling(start, /*trickles=*/true);
  const LoopbackPort silent;
  for (const HostPort& address : {upstream.address(), refusing.address(), cutting.address(), trickling.address(),
                                  silent.address, LoopbackPort().address}) {
    const Relay impatient(address, Milliseconds(100));
    EXPECT_EQ(impatient.Get(action).first, 404);
    EXPECT_EQ(impatient.Put(FilePath("file"), "file"), 200);
    EXPECT_TRUE(impatient.cache.was_ever_down());
  }
}

TEST_F(CacheRelayTest, StoppingEndsCallsInFlight) {
  const LoopbackPort silent;
  Relay patient(silent.address, absl::Hours(100));
  auto reply = std::async(std::launch::async, [&] { return patient.Get(action).first; });
  ASSERT_TRUE(WaitReadable(silent.listener, absl::Minutes(1)));
  patient.stop.Cancel();
  EXPECT_EQ(reply.get(), 404);
}

void WaitUntil(const std::function<bool()>& condition) {
  for (int tries = 0; !condition(); ++tries) {
    if (tries == 6000) throw std::runtime_error("gave up waiting");
    absl::SleepFor(Milliseconds(10));
  }
}

// Starts with the cache down.
class OutageTest : public CacheRelayTest {
 protected:
  OutageTest() { upstream.failures_left = 1'000'000; }

  void EndOutageAndAwaitDelivery() {
    upstream.failures_left = 0;
    WaitUntil([&] { return impatient.spooled.counts().waiting == 0; });
  }

  Relay impatient{upstream.address(), Seconds(1), {"salt"}};
  const std::string salted_action = "/mine/ac/" + Sha256Hex("salt/" + Sha256Hex("action"));
};

TEST_F(OutageTest, UploadsAreDeliveredAfterwardsEachOnceAndInOrder) {
  for (const std::string& bytes : {large, std::string(), std::string("small"), large}) {
    EXPECT_EQ(impatient.Put(FilePath(bytes), bytes), 200);
  }
  impatient.Put(FilePath("true"), "poison");
  impatient.Put(action, ResultNaming("a"));
  EndOutageAndAwaitDelivery();
  EXPECT_THAT(upstream.stored, ElementsAre("/mine" + FilePath(large), "/mine" + FilePath(""),
                                           "/mine" + FilePath("small"), salted_action));
  EXPECT_TRUE(upstream.bodies["/mine" + FilePath(large)] == large);
  EXPECT_EQ(upstream.bodies[salted_action], ResultNaming("a"));
  EXPECT_EQ(impatient.spooled.counts().delivered, 4);
  EXPECT_TRUE(fs::is_empty(impatient.spool / "held"));
}

TEST_F(OutageTest, AResultWaitsBehindASpooledFileEvenWhenTheCacheIsUp) {
  upstream.failures_left = 0;
  SpooledBody file({false, Sha256Hex("file")}, impatient.spool.path());
  ASSERT_TRUE(file.Append("file") && file.Finish());
  impatient.spooled.Add(std::move(file));
  impatient.Put(action, ResultNaming("file"));
  EndOutageAndAwaitDelivery();
  EXPECT_THAT(upstream.stored, ElementsAre("/mine" + FilePath("file"), salted_action));
}

TEST_F(OutageTest, AnUploadThatAlwaysFailsDoesNotBlockTheRest) {
  upstream.failing_path = "/mine" + FilePath("failing");
  for (const char* bytes : {"failing", "sound"}) impatient.Put(FilePath(bytes), bytes);
  EndOutageAndAwaitDelivery();
  EXPECT_THAT(upstream.stored, ElementsAre("/mine" + FilePath("sound")));
  EXPECT_EQ(impatient.spooled.counts().dropped, 1);
}

TEST_F(OutageTest, TheLastWaitGivesUpOnACacheThatStaysDownAndLosesNothing) {
  impatient.Put(FilePath("file"), "file");
  EXPECT_FALSE(impatient.cache.AwaitDelivery());
  upstream.failures_left = 0;
  WaitUntil([&] { return impatient.cache.AwaitDelivery(); });
  EXPECT_THAT(upstream.stored, ElementsAre("/mine" + FilePath("file")));
}

TEST_F(OutageTest, ACacheThatComesBackFullIsAskedOnceForEachAndSparedLargeOnes) {
  for (const std::string& bytes : {large, large + "r", std::string("small")}) impatient.Put(FilePath(bytes), bytes);
  upstream.put_status = 507;
  EndOutageAndAwaitDelivery();
  EXPECT_EQ(upstream.puts, 2);
  EXPECT_EQ(impatient.spooled.counts().dropped, 3);
  EXPECT_TRUE(impatient.cache.was_ever_full());
}

TEST_F(CacheRelayTest, StoppingEndsTheLastWait) {
  const LoopbackPort silent;
  Relay patient(silent.address, absl::Hours(100));
  SpooledBody file({false, Sha256Hex("")}, patient.spool.path());
  ASSERT_TRUE(file.Finish());
  patient.spooled.Add(std::move(file));
  auto is_delivered = std::async(std::launch::async, [&] { return patient.cache.AwaitDelivery(); });
  ASSERT_TRUE(WaitReadable(silent.listener, absl::Minutes(1)));
  patient.stop.Cancel();
  is_delivered.wait();
  EXPECT_EQ(patient.spooled.counts().delivered, 0);
}

class UploadSpoolTest : public testing::Test {
 protected:
  void Add(UploadSpool& spooled, const std::string& bytes) const {
    SpooledBody body({false, Sha256Hex(bytes)}, spool.path());
    ASSERT_TRUE(body.Append(bytes) && body.Finish());
    spooled.Add(std::move(body));
  }

  // Empties it.
  static std::vector<int64_t> SizesIn(UploadSpool& spooled) {
    std::vector<int64_t> sizes;
    while (const std::optional<UploadSpool::Upload> upload = spooled.Oldest()) {
      sizes.push_back(upload->body.size_bytes());
      spooled.Remove(upload->number, /*is_delivered=*/true);
    }
    return sizes;
  }

  const TempDirectory spool;
  const fs::path directory = spool / "held";
};

TEST_F(UploadSpoolTest, KeepsNoFileOpenAndLeavesNothingBehind) {
  {
    UploadSpool spooled(directory, {});
    const std::size_t open_before = ListOrEmpty("/proc/self/fd").size();
    for (int i = 0; i < 200; ++i) Add(spooled, std::string(i % 2 == 0 ? i : 200'000 + i, 'x'));
    EXPECT_EQ(ListOrEmpty("/proc/self/fd").size(), open_before);
    EXPECT_EQ(ListOrEmpty(directory).size(), 200U);
  }
  EXPECT_TRUE(fs::is_empty(spool.path()));
}

TEST_F(UploadSpoolTest, TakesNoMoreThanItsLimitsUntilThereIsSpaceAgain) {
  UploadSpool spooled(directory, {.max_bytes = 1'000'000, .max_uploads = 3});
  for (const int size : {600'000, 500'000, 1, 2, 3}) Add(spooled, std::string(size, 'x'));
  EXPECT_THAT(SizesIn(spooled), ElementsAre(600'000, 1, 2));
  EXPECT_EQ(spooled.counts().dropped, 2);
  Add(spooled, std::string(600'000, 'x'));
  EXPECT_THAT(SizesIn(spooled), ElementsAre(600'000));
}

TEST_F(UploadSpoolTest, TakesNothingOnALowDisk) {
  UploadSpool spooled(directory, {.min_free_bytes = int64_t{1} << 60});
  Add(spooled, std::string(200'000, 'x'));
  EXPECT_EQ(spooled.counts().dropped, 1);
  EXPECT_TRUE(fs::is_empty(spool.path()));
}

TEST_F(UploadSpoolTest, SkipsAnUploadWhoseFileIsLost) {
  UploadSpool spooled(directory, {});
  for (const char* bytes : {"a", "bb"}) Add(spooled, bytes);
  fs::remove(ListOrEmpty(directory).front());
  EXPECT_THAT(SizesIn(spooled), ElementsAre(2));
  EXPECT_EQ(spooled.counts().dropped, 1);
}

TEST(HttpServerTest, SlowWorkHoldsUpNoOtherRequest) {
  LoopbackPort port;
  CancellationToken may_finish;
  std::atomic<int> waiting = 0;
  const auto server = Must(HttpServer::Start(
      std::move(port.listener), HttpServer::Threads::kPool, [&](const HttpRequest& request) -> HttpReply {
        if (request.path == "/quick") return HttpResponse::Bytes("quick");
        ++waiting;
        return BlockingHandler{BlockingHandler::kDisk, [&](const HttpFields&) {
                                 return HttpResponse::Bytes(may_finish.Wait(absl::Minutes(1)) ? "slow" : "stuck");
                               }};
      }));
  std::vector<std::future<std::string>> replies(20);
  for (auto& reply : replies)
    reply = std::async(std::launch::async, [&] { return RawRequest(port.address, "GET /").second; });
  while (waiting < std::ssize(replies)) absl::SleepFor(Milliseconds(1));
  EXPECT_EQ(RawRequest(port.address, "GET /quick").second, "quick");
  may_finish.Cancel();
  for (auto& reply : replies) EXPECT_EQ(reply.get(), "slow");
}

class CacheHealthTest : public testing::Test {
 protected:
  const absl::Time start = absl::FromUnixSeconds(1000);
  CacheHealth health{Seconds(10)};
};

TEST_F(CacheHealthTest, CallsWaitForTheRestOfTheBudgetHoweverManyFailed) {
  for (int call = 0; call < 100; ++call) health.RecordFailedCall(start, start + Seconds(3));
  health.RecordProbe(/*answered=*/false, start + Seconds(4));
  EXPECT_EQ(health.wait_until(), start + Seconds(10));
  health.RecordProbe(/*answered=*/true, start + Seconds(6));
  EXPECT_FALSE(health.is_down());
  EXPECT_EQ(health.CallTimeout(start + Seconds(6)), Seconds(4));
  EXPECT_EQ(health.CallTimeout(start + absl::Hours(1)), Seconds(10));
}

TEST_F(CacheHealthTest, SlowAnswersUseUpTheBudgetToo) {
  health.RecordSlowCall(Seconds(9.5), start);
  EXPECT_EQ(health.CallTimeout(start), health.grace());
}

TEST_F(CacheHealthTest, ACacheThatAnswersOnlyProbesCostsAnHourLongBuildSeconds) {
  absl::Duration lost;
  for (absl::Time now = start; now < start + absl::Hours(1);) {
    const absl::Duration timeout = health.CallTimeout(now);
    health.RecordFailedCall(now, now + timeout);
    lost += std::min(health.wait_until(), health.next_probe()) - now;
    now = health.next_probe();
    health.RecordProbe(/*answered=*/true, now);
  }
  EXPECT_LT(lost, Seconds(30));
}

TEST(StallDetectorTest, CutsOffSilenceAndATrickleButNotAShareOfABusyLink) {
  const struct {
    const char* name;
    int64_t own_rate;
    int64_t link_rate;
    bool is_stalled;
  } cases[] = {{"fast", 1'000'000, 1'000'000, false},
               {"sharing", 1000, 1'000'000, false},
               {"trickling", 1000, 1000, true},
               {"silent", 0, 1'000'000, true}};
  for (const auto& c : cases) {
    StallDetector watch(Seconds(10), absl::UnixEpoch(), 0);
    for (int second = 1; second <= 11; ++second) {
      EXPECT_FALSE(watch.IsStalled()) << c.name;
      watch.Update(absl::FromUnixSeconds(second), c.own_rate * second, c.link_rate * second);
    }
    EXPECT_EQ(watch.IsStalled(), c.is_stalled) << c.name;
  }
}

}  // namespace
}  // namespace wheelfarm
