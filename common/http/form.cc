#include "common/http/form.h"

#include <absl/strings/str_cat.h>
#include <microhttpd.h>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kBufferBytes = 16 << 10;
constexpr std::size_t kMostFields = 1000;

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
  return fields.size() <= kMostFields ? MHD_YES : MHD_NO;
}

}  // namespace

FormReader::FormReader(MHD_Connection* connection, int64_t most_bytes)
    : processor_(MHD_create_post_processor(connection, kBufferBytes, OnPiece, &fields_)), most_bytes_(most_bytes) {}

FormReader::~FormReader() { Finish(); }

absl::Status FormReader::CheckSize(int64_t bytes, int64_t most_bytes) {
  if (bytes <= most_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the form is over the limit of ", most_bytes >> 20, " MiB"));
}

absl::Status FormReader::Read(absl::string_view bytes) {
  RETURN_IF_ERROR(CheckSize(bytes_ += std::ssize(bytes), most_bytes_));
  if (processor_ != nullptr && MHD_post_process(processor_, bytes.data(), bytes.size()) == MHD_YES)
    return absl::OkStatus();
  return absl::InvalidArgumentError("the body is not a form of up to 1,000 fields; programs make changes over gRPC");
}

HttpFields FormReader::Finish() {
  if (processor_ != nullptr) MHD_destroy_post_processor(std::exchange(processor_, nullptr));  // It adds the last field.
  return std::move(fields_);
}

}  // namespace wheelfarm
