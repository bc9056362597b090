#include "common/request/request_flags.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/reflection.h>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Field = google::protobuf::FieldDescriptor;

const Field* FieldFor(absl::string_view flag) {
  return v1::Request::descriptor()->FindFieldByName(absl::StrReplaceAll(flag, {{"-", "_"}}));
}

}  // namespace

std::string RequestFlags(const v1::Request& request) {
  std::vector<std::string> words;
  const auto add = [&](absl::string_view flag, const std::string& value) {
    if (absl::StartsWith(value, "-")) {
      words.push_back(absl::StrCat("--", flag, "=", value));
    } else if (!value.empty()) {
      words.insert(words.end(), {absl::StrCat("--", flag), value});
    }
  };
  if (request.sample()) words.emplace_back("--sample");
  const google::protobuf::Reflection& fields = *v1::Request::GetReflection();
  for (const char* flag : {"tf", "source", "ref", "cuda", "cudnn", "nccl", "caps", "isa", "python", "bazel", "compiler",
                           "glibc", "toolchain"}) {
    add(flag, fields.GetString(request, FieldFor(flag)));
  }
  for (const char* flag : {"config", "feature", "bazel-flag", "pip"}) {
    for (const std::string& value : fields.GetRepeatedFieldRef<std::string>(request, FieldFor(flag))) add(flag, value);
  }
  for (const v1::Patch& patch : request.patch()) add("patch", patch.name());
  for (const v1::Patch& patch : request.toolchain_patch()) add("toolchain-patch", patch.name());
  for (const v1::Machine& machine : request.machines()) add("for", machine.name());
  for (const std::string& name : request.machine_names()) add("for", name);
  return ShellCommand(words);
}

bool SetTextField(absl::string_view flag, const std::string& value, v1::Request& request) {
  const Field* field = FieldFor(flag);
  if (field == nullptr || field->type() != Field::TYPE_STRING) return false;
  if (field->is_repeated()) {
    v1::Request::GetReflection()->AddString(&request, field, value);
  } else {
    v1::Request::GetReflection()->SetString(&request, field, value);
  }
  return true;
}

}  // namespace wheelfarm
