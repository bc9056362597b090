#include "common/base/digest.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstdlib>

namespace wheelfarm {
namespace {

// OpenSSL fails here only without memory or entropy, and going on would mean wrong digests or weak tokens.
void CheckOpenSsl(int result) {
  if (result != 1) std::abort();
}

unsigned char* Bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // EVP_sha256() would have OpenSSL look the algorithm up each time, which takes longer than hashing a token.
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  CheckOpenSsl(EVP_DigestInit_ex(context_.get(), kAlgorithm, nullptr));
}

void Sha256::Add(absl::string_view bytes) {
  CheckOpenSsl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  size_bytes_ += std::ssize(bytes);
}

std::string Sha256::FinishRaw() {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CheckOpenSsl(EVP_DigestFinal_ex(context_.get(), Bytes(digest), nullptr));
  return digest;
}

std::string Sha256::FinishHex() { return absl::BytesToHexString(FinishRaw()); }

std::string Sha256Hex(absl::string_view bytes) {
  Sha256 hash;
  hash.Add(bytes);
  return hash.FinishHex();
}

bool IsSha256Hex(absl::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

std::string RandomHex(int bytes) {
  std::string random(bytes, '\0');
  CheckOpenSsl(RAND_bytes(Bytes(random), bytes));
  return absl::BytesToHexString(random);
}

}  // namespace wheelfarm
