#include "common/http/form.h"

#include <absl/strings/str_cat.h>
#include <microhttpd.h>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kBufferBytes = 16 << 10;
constexpr std::size_t kMaxFields = 1000;
// Small forms do not count towards the shared limit, so that nobody can stop others from signing in.
constexpr int64_t kUncountedBytes = 4 << 10;

MHD_Result OnPiece(void* to, MHD_ValueKind /*kind*/, const char* name, const char* filename, const char* /*type*/,
                   const char* /*encoding*/, const char* bytes, uint64_t offset, std::size_t size) {
  HttpFields& fields = *static_cast<HttpFields*>(to);
  if (offset == 0 || fields.empty()) {
    HttpField field{std::string(absl::NullSafeStringView(name)), "", std::string(absl::NullSafeStringView(filename))};
    // A field whose bytes have yet to arrive is announced twice.
    const bool is_repeat = !fields.empty() && fields.back().value.empty() && fields.back().name == field.name &&
                           fields.back().filename == field.filename;
    if (!is_repeat) fields.push_back(std::move(field));
  }
  fields.back().value.append(bytes, size);
  return fields.size() <= kMaxFields ? MHD_YES : MHD_NO;
}

}  // namespace

FormReader::FormReader(MHD_Connection* connection, FormLimits& limits)
    : processor_(MHD_create_post_processor(connection, kBufferBytes, OnPiece, &fields_)), limits_(limits) {}

FormReader::~FormReader() {
  Finish();
  limits_.buffered_bytes -= buffered_bytes_;
}

absl::Status FormReader::CheckSize(int64_t bytes) const {
  if (bytes <= limits_.max_bytes_each) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the form is over the limit of ", limits_.max_bytes_each >> 20, " MiB"));
}

absl::Status FormReader::Read(absl::string_view bytes) {
  RETURN_IF_ERROR(CheckSize(bytes_ += std::ssize(bytes)));
  if (bytes_ > kUncountedBytes) {
    buffered_bytes_ += std::ssize(bytes);
    if ((limits_.buffered_bytes += std::ssize(bytes)) > limits_.max_bytes_together)
      return absl::ResourceExhaustedError("too many large forms are arriving at once; send it again in a moment");
  }
  if (processor_ != nullptr && MHD_post_process(processor_, bytes.data(), bytes.size()) == MHD_YES)
    return absl::OkStatus();
  return absl::InvalidArgumentError("the body is not a form of up to 1,000 fields; programs make changes over gRPC");
}

HttpFields FormReader::Finish() {
  if (processor_ != nullptr) MHD_destroy_post_processor(std::exchange(processor_, nullptr));  // It adds the last field.
  return std::move(fields_);
}

}  // namespace wheelfarm
