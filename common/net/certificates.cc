#include "common/net/certificates.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <openssl/x509.h>

#include "common/base/status.h"
#include "common/net/pem.h"

namespace wheelfarm {
namespace {

absl::Status InvalidTlsFileError(absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(why, "; 'wheelfarm admin certs' makes the files for TLS"));
}

absl::StatusOr<std::string> ReadTlsFile(const fs::path& path) {
  absl::StatusOr<std::string> bytes = ReadFile(path);
  return bytes.ok() ? bytes : InvalidTlsFileError(bytes.status().message());
}

}  // namespace

absl::StatusOr<std::string> ReadCertificates(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadTlsFile(path));
  std::string pem;
  for (const Certificate& certificate : ParseCertificates(bytes)) pem += AsPem(certificate);
  if (pem.empty()) return InvalidTlsFileError(path.string() + " holds no certificate in PEM");
  return pem;
}

absl::StatusOr<ServerIdentity> ServerIdentity::Load(const fs::path& certificate_file, const fs::path& key_file) {
  ASSIGN_OR_RETURN(const std::string certificates, ReadCertificates(certificate_file));
  ASSIGN_OR_RETURN(const std::string key_bytes, ReadTlsFile(key_file));
  const PrivateKey key = ParseKey(key_bytes);
  if (key == nullptr)
    return InvalidTlsFileError(key_file.string() + " holds no private key in PEM without a passphrase");
  const Certificate leaf = std::move(ParseCertificates(certificates).front());
  if (X509_check_private_key(leaf.get(), key.get()) != 1)
    return InvalidTlsFileError(absl::StrCat(key_file.string(), " is not the key of ", certificate_file.string()));
  const absl::Time expiry = ExpiryOf(leaf);
  if (expiry < absl::Now())
    return InvalidTlsFileError(certificate_file.string() +
                               absl::FormatTime(" ran out on %Y-%m-%d", expiry, absl::UTCTimeZone()));
  return ServerIdentity{certificates, AsPem(key), expiry};
}

}  // namespace wheelfarm
