// SHA-256 digests and random identifiers.
#pragma once

#include <absl/strings/string_view.h>
#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>

namespace wheelfarm {

// Computes a SHA-256 digest incrementally.
class Sha256 {
 public:
  Sha256();

  void Add(absl::string_view bytes);
  int64_t size_bytes() const { return size_bytes_; }

  // Call only one of these, and only once.
  std::string FinishRaw();
  std::string FinishHex();

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
  int64_t size_bytes_ = 0;
};

std::string Sha256Hex(absl::string_view bytes);

// Returns whether `text` is 64 lower-case hex digits, which also makes it safe as a file name.
bool IsSha256Hex(absl::string_view text);

// Returns `bytes` cryptographically random bytes, as twice as many hex digits.
std::string RandomHex(int bytes);

}  // namespace wheelfarm
