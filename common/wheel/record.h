// A wheel's RECORD: the digest and size of each of its files.
#pragma once

#include <absl/status/statusor.h>
#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>

namespace wheelfarm {

// Takes a file's bytes, and says whether they are those of its row.
class RecordedFile {
 public:
  struct Row {
    // "sha256=DIGEST".
    std::string hash;
    std::string size;
  };

  explicit RecordedFile(const Row& row);

  void Add(absl::string_view bytes);
  // INVALID_ARGUMENT with what differs, to follow the file's name.
  absl::Status Finish();

 private:
  const Row& row_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
  int64_t size_bytes_ = 0;
};

// By path. INVALID_ARGUMENT names the line that is malformed.
absl::StatusOr<std::map<std::string, RecordedFile::Row>> ParseRecord(absl::string_view text);

}  // namespace wheelfarm
