#include "common/net/pem.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Buffer = std::unique_ptr<BIO, int (*)(BIO*)>;

Buffer NewBuffer() { return {BIO_new(BIO_s_mem()), BIO_free}; }

// Mail and web pages indent lines and double line breaks, and OpenSSL accepts neither.
Buffer BufferWith(absl::string_view bytes) {
  const std::string text = DecodeTextFile(bytes);
  Buffer buffer = NewBuffer();
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace()))
    BIO_puts(buffer.get(), absl::StrCat(absl::StripAsciiWhitespace(line), "\n").c_str());
  return buffer;
}

std::string TextIn(const Buffer& buffer) {
  char* bytes = nullptr;
  const std::size_t size = BIO_get_mem_data(buffer.get(), &bytes);
  return {bytes, size};
}

// Without this callback, OpenSSL would ask for a passphrase at the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*unused*/) { return -1; }

}  // namespace

std::vector<Certificate> ParseCertificates(absl::string_view bytes) {
  const Buffer buffer = BufferWith(bytes);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(buffer.get(), nullptr, NoPassphrase, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();  // The end of the file counts as one, and would confuse this thread's next handshake.
  return certificates;
}

PrivateKey ParseKey(absl::string_view bytes) {
  PrivateKey key(PEM_read_bio_PrivateKey(BufferWith(bytes).get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  return key;
}

std::string AsPem(const Certificate& certificate) {
  const Buffer buffer = NewBuffer();
  PEM_write_bio_X509(buffer.get(), certificate.get());
  return TextIn(buffer);
}

std::string AsPem(const PrivateKey& key) {
  const Buffer buffer = NewBuffer();
  PEM_write_bio_PrivateKey(buffer.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return TextIn(buffer);
}

absl::Time ExpiryOf(const Certificate& certificate) {
  std::tm time{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &time);
  return absl::FromTM(time, absl::UTCTimeZone());
}

}  // namespace wheelfarm
