#pragma once

#include "common/http/messages.h"

struct MHD_Connection;
struct MHD_PostProcessor;

namespace wheelfarm {

// Reads the body of a request as a browser's form, in either encoding. Errors are INVALID_ARGUMENT.
class FormReader {
 public:
  FormReader(MHD_Connection* connection, int64_t most_bytes);
  FormReader(const FormReader&) = delete;
  FormReader& operator=(const FormReader&) = delete;
  ~FormReader();

  static absl::Status CheckSize(int64_t bytes, int64_t most_bytes);

  absl::Status Read(absl::string_view bytes);
  HttpFields Finish();

 private:
  HttpFields fields_;
  MHD_PostProcessor* processor_;
  const int64_t most_bytes_;
  int64_t bytes_ = 0;
};

}  // namespace wheelfarm
