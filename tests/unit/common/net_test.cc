#include "common/net/address.h"
#include "common/net/url.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(HostPortTest, ParsesNamesAndBothKindsOfAddress) {
  EXPECT_EQ(Must(HostPort::Parse(" Head:7070\n")).ToString(), "head:7070");
  EXPECT_EQ(Must(HostPort::Parse("[::1]:0")).host, "::1");
  for (const char* bad : {"head", "head:70000", ":7070", "::1:7070", "a b:1"})
    EXPECT_FALSE(HostPort::Parse(bad).ok()) << bad;
}

TEST(UrlTest, SplitsEveryPartAndDecodesNone) {
  const Url url = Url::Parse("https://farm.example:8443/a/../b%20c?x=1&y=%2F#top").value();
  EXPECT_TRUE(url.is_https);
  EXPECT_EQ(url.address.ToString(), "farm.example:8443");
  EXPECT_EQ(url.path, "/a/../b%20c");
  EXPECT_EQ(url.query, "x=1&y=%2F");
  EXPECT_EQ(url.fragment, "top");
  EXPECT_EQ(url.credentials, std::nullopt);
}

TEST(UrlTest, DefaultsThePortAndThePath) {
  EXPECT_EQ(Url::Parse("http://farm.example").value().address.port, 80);
  EXPECT_EQ(Url::Parse("https://farm.example").value().address.port, 443);
  EXPECT_EQ(Url::Parse("http://farm.example?x").value().path, "/");
}

TEST(UrlTest, StripsTheBracketsOfAnIpv6Host) {
  const Url url = Url::Parse("http://[::1]:7070/x").value();
  EXPECT_EQ(url.address.host, "::1");
  EXPECT_EQ(url.address.ToString(), "[::1]:7070");
  EXPECT_EQ(Url::Parse("https://[2001:db8::1]").value().address.port, 443);
}

TEST(UrlTest, SeparatesCredentialsFromTheHost) {
  const Url url = Url::Parse("http://alice:p%40ss@farm.example/").value();
  EXPECT_EQ(url.credentials, "alice:p%40ss");
  EXPECT_EQ(url.address.host, "farm.example");
  EXPECT_EQ(Url::Parse("http://alice@farm.example").value().credentials, "alice");
  EXPECT_NE(Url::Parse("http://@farm.example").value().credentials, std::nullopt);
  EXPECT_EQ(Url::Parse("http://farm.example/repo@main").value().credentials, std::nullopt);
}

TEST(UrlTest, AcceptsASchemeInAnyCaseAndPreservesTheCaseOfTheRest) {
  const Url url = Url::Parse("HTTPS://Farm.Example/Path").value();
  EXPECT_TRUE(url.is_https);
  EXPECT_EQ(url.address.host, "Farm.Example");
  EXPECT_EQ(url.path, "/Path");
}

TEST(UrlTest, RefusesWhatIsNotAnHttpUrl) {
  for (const char* bad :
       {"", "farm.example", "ftp://farm.example", "file:///a", "http:/farm.example", "http://", "http:///farm.example",
        "http://:80", "http://farm.example:70000", "http://farm.example:x", "http://[::1", "http://a b/",
        "http://farm.example/a b", " http://farm.example", "http://farm.example/\n"}) {
    EXPECT_FALSE(Url::Parse(bad).has_value()) << bad;
  }
  EXPECT_FALSE(Url::Parse(std::string("http://a\0b", 10)).has_value());
}

}  // namespace
}  // namespace wheelfarm
