#include "common/net/http_client.h"

#include <absl/strings/str_cat.h>

#include "common/base/process.h"
#include "common/http/server.h"
#include "tests/unit/support.h"
#include "tests/unit/worker/loopback.h"

namespace wheelfarm {
namespace {

using HttpMethod = HttpClient::Method;

class EchoUpload : public HttpUpload {
 public:
  explicit EchoUpload(const std::string& method) : text_(method + " ") {}
  absl::Status Write(absl::string_view bytes) override {
    absl::StrAppend(&text_, bytes);
    return absl::OkStatus();
  }
  HttpResponse Finish() override { return HttpResponse::Bytes(text_); }

 private:
  std::string text_;
};

class HttpClientTest : public testing::Test {
 protected:
  static HttpReply Answer(const HttpRequest& request) {
    if (request.method != "GET") return std::make_unique<EchoUpload>(request.method);
    if (request.path == "/missing") return HttpResponse::Text(404, "no");
    if (request.path == "/moved") return HttpResponse::Redirect(302, "/here");
    return HttpResponse::Bytes(request.path + request.authorization);
  }

  // Returns the status, a space, and then the body or the error.
  std::string Fetch(HttpClient& client, HttpMethod method, const std::string& path,
                    const std::string& body = "") const {
    std::string received;
    const auto read_body = [&](int64_t offset, char* buffer, std::size_t size) {
      return static_cast<ssize_t>(body.copy(buffer, size, offset));
    };
    const auto on_data = [&](int, absl::string_view bytes) {
      absl::StrAppend(&received, bytes);
      return true;
    };
    const HttpClient::Response response = client.Perform({method, url + path, std::ssize(body), read_body, on_data});
    return absl::StrCat(response.status, " ", received, response.error);
  }

  LoopbackPort port;
  const std::string url = "http://" + port.address.ToString();
  const std::unique_ptr<HttpServer> server =
      Must(HttpServer::Start(std::move(port.listener), HttpServer::Threads::kPool, Answer));
  HttpClient direct{{.proxy = ""}};
};

TEST_F(HttpClientTest, NoMethodAffectsTheNextRequest) {
  const std::string large(300'000, 'x');
  EXPECT_EQ(Fetch(direct, HttpMethod::kHead, "/a"), "200 ");
  EXPECT_TRUE(Fetch(direct, HttpMethod::kPut, "/a", large) == "200 PUT " + large);
  EXPECT_EQ(Fetch(direct, HttpMethod::kPost, "/a", "form"), "200 POST form");
  EXPECT_EQ(Fetch(direct, HttpMethod::kGet, "/a"), "200 /a");
  EXPECT_EQ(Fetch(direct, HttpMethod::kPut, "/a"), "200 PUT ");
  EXPECT_EQ(Fetch(direct, HttpMethod::kHead, "/a"), "200 ");
  EXPECT_EQ(Fetch(direct, HttpMethod::kPost, "/a"), "200 POST ");
}

TEST_F(HttpClientTest, SendsItsHeaders) {
  HttpClient client({.headers = {"Authorization: Bearer x"}, .proxy = ""});
  EXPECT_EQ(Fetch(client, HttpMethod::kGet, "/a"), "200 /aBearer x");
}

TEST_F(HttpClientTest, FollowsARedirectOnlyIfAsked) {
  HttpClient following({.proxy = "", .max_redirects = 1});
  EXPECT_THAT(Fetch(direct, HttpMethod::kGet, "/moved"), testing::StartsWith("302 "));
  EXPECT_EQ(Fetch(following, HttpMethod::kGet, "/moved"), "200 /here");
}

TEST_F(HttpClientTest, TreatsAnErrorStatusAsAFailureOnlyIfAsked) {
  HttpClient strict({.proxy = "", .fail_on_http_error = true});
  EXPECT_EQ(Fetch(direct, HttpMethod::kGet, "/missing"), "404 no\n");
  EXPECT_EQ(Fetch(strict, HttpMethod::kGet, "/missing"), "404 The requested URL returned error: 404");
}

TEST_F(HttpClientTest, EitherCallbackAbortsARequestAndTheClientStillWorks) {
  const LoopbackPort silent;
  const auto until_connected = [&](int64_t) { return !WaitReadable(silent.listener, absl::ZeroDuration()); };
  const HttpClient::Response aborted =
      direct.Perform({.url = "http://" + silent.address.ToString(), .keep_going = until_connected});
  EXPECT_EQ(aborted.code, CURLE_ABORTED_BY_CALLBACK);
  EXPECT_EQ(aborted.status, 0);
  EXPECT_EQ(direct.Perform({.url = url, .on_data = [](int, absl::string_view) { return false; }}).code,
            CURLE_WRITE_ERROR);
  EXPECT_EQ(Fetch(direct, HttpMethod::kGet, "/a"), "200 /a");
}

}  // namespace
}  // namespace wheelfarm
