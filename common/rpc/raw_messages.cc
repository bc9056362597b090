#include "common/rpc/raw_messages.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

namespace wheelfarm {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

// These are about what a message and a value take in memory, however few bytes they have.
constexpr int64_t kMessageCost = 256;
constexpr int64_t kValueCost = 64;
constexpr int64_t kMaxCost = 24 << 20;

// Takes each field's cost from `budget`. Returns false if that runs out, or the bytes are malformed.
//
// NOLINTNEXTLINE(misc-no-recursion): no message of the API contains its own type.
bool FitsBudget(const pb::Descriptor& type, pb::io::CodedInputStream& input, int64_t& budget) {
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const bool is_message = field != nullptr && field->message_type() != nullptr &&
                            Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    budget -= is_message ? kMessageCost : kValueCost;
    // A group could hide any number of fields, and the API has none.
    if (budget < 0 || Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) return false;
    if (is_message) {
      const auto outer = input.ReadLengthAndPushLimit();
      if (!FitsBudget(*field->message_type(), input, budget)) return false;
      input.PopLimit(outer);
    } else if (!Wire::SkipField(&input, tag)) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::Status ParseWithin(std::size_t max_bytes, const grpc::ByteBuffer& bytes, pb::Message& message) {
  const auto refusal = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat("the ", message.GetDescriptor()->name(), " ", why));
  };
  if (bytes.Length() > max_bytes) return refusal(absl::StrCat("is over the limit of ", max_bytes >> 10, " KiB"));
  grpc::Slice slice;
  if (!bytes.DumpToSingleSlice(&slice).ok()) return refusal("cannot be read");
  const int size = static_cast<int>(slice.size());
  pb::io::CodedInputStream input(slice.begin(), size);
  int64_t budget = std::min(kMaxCost, 8 * static_cast<int64_t>(max_bytes));
  const bool fits = FitsBudget(*message.GetDescriptor(), input, budget);
  if (budget < 0) return refusal("has more fields than the limit; split it");
  return fits && message.ParseFromArray(slice.begin(), size) ? absl::OkStatus() : refusal("is malformed");
}

grpc::ByteBuffer BytesOf(const pb::Message& message) {
  const grpc::Slice slice(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));  // It is new, and nobody shares it.
  return {&slice, 1};
}

}  // namespace wheelfarm
