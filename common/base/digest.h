// SHA-256 and random identifiers.
#pragma once

#include <absl/strings/string_view.h>
#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>

namespace wheelfarm {

class Sha256 {
 public:
  Sha256();

  void Add(absl::string_view bytes);
  int64_t size_bytes() const { return size_bytes_; }

  // Call one of these, once.
  std::string FinishRaw();
  std::string FinishHex();

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
  int64_t size_bytes_ = 0;
};

std::string Sha256Hex(absl::string_view bytes);

// Whether `text` is 64 lower-case hex digits, and so safe as a file name.
bool IsSha256Hex(absl::string_view text);

// Unguessable; twice as long as `bytes`.
std::string RandomHex(int bytes);

}  // namespace wheelfarm
