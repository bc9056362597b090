#include "cli/admin/ca.h"

#include <openssl/x509v3.h>

#include "common/net/certificates.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

Certificate LoadFirstCertificate(const fs::path& path) {
  return std::move(ParseCertificates(Must(ReadFile(path))).at(0));
}

TEST(CaTest, IssuesACertificateThatItsCaSignedAndKeepsBothKeysPrivate) {
  const TempDirectory directory;
  const v1::Certificates files = Must(MakeCertificates(directory / "tls", {}));
  EXPECT_TRUE(files.ca_is_new());
  EXPECT_TRUE(ServerIdentity::Load(files.cert_file(), files.key_file()).ok());
  const Certificate ca = LoadFirstCertificate(files.ca_file());
  const Certificate server = LoadFirstCertificate(files.cert_file());
  EXPECT_EQ(X509_verify(server.get(), X509_get0_pubkey(ca.get())), 1);
  EXPECT_EQ(X509_check_ca(server.get()), 0);
  EXPECT_EQ(X509_check_ip_asc(server.get(), "127.0.0.1", 0), 1);
  for (const char* key : {"tls/ca.key", "tls/coordinator.key"})
    EXPECT_EQ(fs::status(directory / key).permissions(), fs::perms::owner_read | fs::perms::owner_write) << key;
}

TEST(CaTest, RenewsUnderTheSameCaAndForTheEarlierNames) {
  const TempDirectory directory;
  const v1::Certificates first = Must(MakeCertificates(directory.path(), {"Head.Lab.Example:7070", "192.0.2.1"}));
  const std::string ca = Must(ReadFile(first.ca_file()));
  const std::string key = Must(ReadFile(first.key_file()));

  const v1::Certificates renewed = Must(MakeCertificates(directory.path(), {"new.example"}));

  EXPECT_FALSE(renewed.ca_is_new());
  EXPECT_EQ(Must(ReadFile(renewed.ca_file())), ca);
  EXPECT_NE(Must(ReadFile(renewed.key_file())), key);
  const Certificate server = LoadFirstCertificate(renewed.cert_file());
  for (const char* host : {"head.lab.example", "new.example"})
    EXPECT_EQ(X509_check_host(server.get(), host, 0, 0, nullptr), 1) << host;
  EXPECT_EQ(X509_check_ip_asc(server.get(), "192.0.2.1", 0), 1);
  EXPECT_EQ(X509_check_host(server.get(), "other.example", 0, 0, nullptr), 0);
}

TEST(CaTest, WritesNothingForABadHost) {
  const TempDirectory directory;
  EXPECT_THAT(MakeCertificates(directory / "tls", {"two words"}).status().ToString(), HasSubstr("is not a host"));
  EXPECT_FALSE(PathExists(directory / "tls"));
}

TEST(CaTest, DoesNotReplaceACaWhoseKeyIsLost) {
  const TempDirectory directory;
  const std::string ca = Must(ReadFile(Must(MakeCertificates(directory.path(), {})).ca_file()));
  fs::remove(directory / "ca.key");
  EXPECT_THAT(MakeCertificates(directory.path(), {}).status().ToString(), HasSubstr("put the key back"));
  EXPECT_EQ(Must(ReadFile(directory / "ca.pem")), ca);
}

}  // namespace
}  // namespace wheelfarm
