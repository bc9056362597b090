#include "coordinator/http/fields.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <set>

#include "common/base/text.h"
#include "common/machine/profile.h"
#include "wheelfarm/v1/request.pb.h"

namespace wheelfarm {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// This is more than a whole request may have, so that the request's own limit is the one reported.
constexpr std::size_t kMaxValueBytes = 128 << 10;

absl::Status BadField(absl::string_view name, absl::string_view value, absl::string_view wanted) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is ", Quoted(value), "; give ", wanted));
}

absl::Status SetEnum(const FieldDescriptor& field, absl::string_view value, Message& message) {
  std::vector<std::string> words;
  for (int index = 1; index < field.enum_type()->value_count(); ++index) {
    const auto* choice = field.enum_type()->value(index);
    if (words.emplace_back(FormatEnumName(choice->name())) != LowerAndTrim(value)) continue;
    field.is_repeated() ? message.GetReflection()->AddEnum(&message, &field, choice)
                        : message.GetReflection()->SetEnum(&message, &field, choice);
    return absl::OkStatus();
  }
  return BadField(field.name(), value, JoinWithAnd(words, "or"));
}

absl::Status SetFieldValue(const FieldDescriptor& field, absl::string_view value, Message& message) {
  const google::protobuf::Reflection& setter = *message.GetReflection();
  if (field.type() == FieldDescriptor::TYPE_ENUM) return SetEnum(field, value, message);
  if (field.type() == FieldDescriptor::TYPE_STRING) {
    const std::string text = PrintableLine(absl::StripAsciiWhitespace(value), kMaxValueBytes);
    field.is_repeated() ? setter.AddString(&message, &field, text) : setter.SetString(&message, &field, text);
  } else if (field.type() == FieldDescriptor::TYPE_BOOL) {
    bool is_on = false;
    if (!absl::SimpleAtob(value, &is_on)) return BadField(field.name(), value, "true or false");
    setter.SetBool(&message, &field, is_on);
  } else {
    int32_t number = 0;
    if (!absl::SimpleAtoi(value, &number)) return BadField(field.name(), value, "a whole number");
    setter.SetInt32(&message, &field, number);
  }
  return absl::OkStatus();
}

absl::Status SetField(const FieldDescriptor& field, const std::string& value, Message& message) {
  if (!field.is_repeated()) return SetFieldValue(field, value, message);
  const char* separators = field.type() == FieldDescriptor::TYPE_ENUM ? "," : "\r\n";
  for (const absl::string_view item : absl::StrSplit(value, absl::ByAnyChar(separators), absl::SkipWhitespace()))
    RETURN_IF_ERROR(SetFieldValue(field, item, message));
  return absl::OkStatus();
}

}  // namespace

absl::Status FillFromFields(const HttpFields& fields, const Catalog& catalog, Message& message) {
  std::map<std::string, std::pair<const FieldDescriptor*, Message*>> known;
  v1::Request* request = nullptr;
  for (Message* owner = &message; owner != nullptr;) {
    Message* inner = nullptr;
    const Descriptor& type = *owner->GetDescriptor();
    for (int index = 0; index < type.field_count(); ++index) {
      const FieldDescriptor* field = type.field(index);
      if (field->message_type() == nullptr) known[field->name()] = {field, owner};
      if (field->message_type() == v1::Request::descriptor())
        inner = owner->GetReflection()->MutableMessage(owner, field);
    }
    if (&type == v1::Request::descriptor()) request = static_cast<v1::Request*>(owner);
    owner = inner;
  }
  std::set<std::string> seen;
  for (const HttpField& field : fields) {
    if (absl::StripAsciiWhitespace(field.value).empty()) continue;
    const std::string name = field.name == "state" ? "states"
                             : field.name == "for" ? "machine_names"
                                                   : absl::StrReplaceAll(field.name, {{"-", "_"}});
    if (const auto found = known.find(name); found != known.end()) {
      if (!seen.insert(name).second && !found->second.first->is_repeated())
        return absl::InvalidArgumentError(name + " is given twice; keep one");
      RETURN_IF_ERROR(SetField(*found->second.first, field.value, *found->second.second));
    } else if (name == "machine" && request != nullptr) {
      ASSIGN_OR_RETURN(*request->add_machines(),
                       ParseProfile(DecodeTextFile(field.value), "the machine's text", catalog));
      request->mutable_machines()->rbegin()->set_name("that machine");
    } else if (name == "machine_note" && request != nullptr && !request->machines().empty()) {
      request->mutable_machines()->rbegin()->add_notes(PrintableLine(field.value));
    } else {
      const auto key = [](std::string* out, const auto& entry) { *out += entry.first; };
      return absl::InvalidArgumentError(absl::StrCat(Quoted(field.name), " is not a parameter here; there are ",
                                                     known.empty() ? "none" : absl::StrJoin(known, ", ", key)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> IntegerField(const HttpFields& fields, absl::string_view name, int64_t fallback) {
  const std::string value = FieldValue(fields, name);
  if (!value.empty() && !absl::SimpleAtoi(value, &fallback)) return BadField(name, value, "a whole number");
  return fallback;
}

absl::StatusOr<int64_t> IdFromPath(const WebCall& call) {
  if (int64_t id = 0; absl::SimpleAtoi(call.subject, &id)) return id;
  return absl::NotFoundError(Quoted(call.subject) + " is not an id; give its number");
}

}  // namespace wheelfarm
