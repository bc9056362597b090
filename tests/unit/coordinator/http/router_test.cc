#include "coordinator/http/router.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class RouterTest : public testing::Test {
 protected:
  static Router::Handlers EchoHandlers() {
    const auto echo = [](const WebCall& call) { return HttpResponse::Bytes(call.caller.name + ":" + call.subject); };
    return {.routes = {{"GET", "/jobs/*/log", Permission::kRead, Route::kJson, BlockingHandler::kPages, echo},
                       {"GET", "/audit", Permission::kAdminister, Route::kJson, BlockingHandler::kPages, echo},
                       {"POST", "/submit", Permission::kSubmit, Route::kText, BlockingHandler::kChanges, echo}}};
  }

  HttpResponse Send(const HttpRequest& request, const HttpFields& form = {}) const {
    HttpReply reply = router.Serve(request);
    if (auto* handler = std::get_if<BlockingHandler>(&reply)) return handler->run(form);
    return std::get<HttpResponse>(std::move(reply));
  }

  static HttpRequest RequestFor(const std::string& method, const std::string& path, const std::string& token = "") {
    HttpRequest request;
    request.method = method;
    request.path = path;
    request.authorization = token.empty() ? "" : "Bearer " + token;
    return request;
  }

  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  const std::unique_ptr<Tokens> tokens = Must(Tokens::Open(directory.path(), *database, /*is_private=*/false));
  const std::string ann = Must(tokens->Create("ann", v1::Token::SUBMITTER)).token();
  const Site site{"http://farm:1", 1};
  const SourcePolicy source_policy{};
  const CancellationToken stop{};
  const std::unique_ptr<Sessions> sessions = Must(Sessions::Open(*database));
  RateLimiter limiter{{}, SteadyNow};
  const Router router{EchoHandlers(), site, *tokens, *sessions, limiter, source_policy, stop};
};

TEST_F(RouterTest, AStarMatchesExactlyOneSegment) {
  EXPECT_EQ(Send(RequestFor("GET", "/jobs/7/log", ann)).body, "ann:7");
  EXPECT_EQ(Send(RequestFor("GET", "/jobs//log")).status, 404);
  EXPECT_EQ(Send(RequestFor("GET", "/jobs/7/8/log")).status, 404);
  EXPECT_EQ(Send(RequestFor("POST", "/jobs/7/log")).status, 405);
}

TEST_F(RouterTest, ARouteRefusesCallersWithoutItsPermission) {
  EXPECT_EQ(Send(RequestFor("GET", "/audit")).status, 401);
  EXPECT_EQ(Send(RequestFor("GET", "/audit", "unknown")).status, 401);
  const HttpResponse refused = Send(RequestFor("GET", "/audit", ann));
  EXPECT_EQ(refused.status, 403);
  EXPECT_THAT(refused.body, HasSubstr("PERMISSION_DENIED"));
}

TEST_F(RouterTest, AChangeNeedsASessionItsFormSecretAndTheFarmsOwnOrigin) {
  HttpRequest request = RequestFor("POST", "/submit", ann);
  EXPECT_EQ(Send(request).status, 401);
  const Session session = sessions->Start("ann", Sha256Hex(ann), absl::Now());
  request.cookies = {{site.SessionCookieName(), session.cookie}};
  EXPECT_EQ(Send(request, {{"form_secret", "guess"}}).status, 403);
  EXPECT_EQ(Send(request, {{"form_secret", session.form_secret}}).body, "ann:");
  request.origin = "http://elsewhere";
  EXPECT_EQ(Send(request, {{"form_secret", session.form_secret}}).status, 403);
}

}  // namespace
}  // namespace wheelfarm
