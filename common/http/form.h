#pragma once

#include "common/http/messages.h"

struct MHD_Connection;
struct MHD_PostProcessor;

namespace wheelfarm {

// Reads a request's body as a browser's form, in either encoding. Returns RESOURCE_EXHAUSTED if too many large forms
// are arriving at once, and INVALID_ARGUMENT for every other error.
class FormReader {
 public:
  FormReader(MHD_Connection* connection, FormLimits& limits);
  FormReader(const FormReader&) = delete;
  FormReader& operator=(const FormReader&) = delete;
  ~FormReader();

  absl::Status CheckSize(int64_t bytes) const;
  absl::Status Read(absl::string_view bytes);
  HttpFields Finish();

 private:
  HttpFields fields_;
  MHD_PostProcessor* processor_;
  FormLimits& limits_;
  int64_t bytes_ = 0;
  int64_t buffered_bytes_ = 0;
};

}  // namespace wheelfarm
