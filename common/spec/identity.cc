#include "common/spec/identity.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/text_format.h>

#include "common/base/digest.h"
#include "common/spec/requirement.h"

namespace wheelfarm {
namespace {

namespace pb = google::protobuf;

void AppendCanonical(const pb::Message& message, std::string& text);

// NOLINTNEXTLINE(misc-no-recursion): as deep as Spec's own messages.
void AppendValue(const pb::Message& message, const pb::FieldDescriptor* field, int index, std::string& text) {
  const pb::Reflection& reflection = *message.GetReflection();
  const bool single = index < 0;
  std::string scratch;
  const std::string* value = &scratch;
  switch (field->cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_MESSAGE:
      text += '{';
      AppendCanonical(
          single ? reflection.GetMessage(message, field) : reflection.GetRepeatedMessage(message, field, index), text);
      text += '}';
      return;
    case pb::FieldDescriptor::CPPTYPE_STRING:
      value = single ? &reflection.GetStringReference(message, field, &scratch)
                     : &reflection.GetRepeatedStringReference(message, field, index, &scratch);
      break;
    default:
      pb::TextFormat::PrintFieldValueToString(message, field, index, &scratch);
  }
  absl::StrAppend(&text, value->size(), ":", *value);
}

// NOLINTNEXTLINE(misc-no-recursion)
void AppendCanonical(const pb::Message& message, std::string& text) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      text.append(field->name()).push_back('=');
      AppendValue(message, field, field->is_repeated() ? i : -1, text);
      text += ';';
    }
  }
}

std::string CanonicalText(const pb::Message& message) {
  std::string text;
  AppendCanonical(message, text);
  return text;
}

}  // namespace

std::string SpecId(const v1::Spec& spec) { return Sha256Hex(CanonicalText(spec)); }

std::string ShortKey(const std::string& prefix, const pb::Message& message) {
  return Sha256Hex(prefix + CanonicalText(message)).substr(0, 32);
}

bool RunsUserCode(const v1::Spec& spec) {
  return spec.source().custom() || !spec.patches().empty() || !spec.bazel_flags().empty();
}

bool IsReleaseBuild(const v1::Spec& spec) {
  return !RunsUserCode(spec) && !HasUploadedCode(spec) && spec.pip().empty();
}

bool HasUploadedCode(const v1::Spec& spec) {
  return IsImport(spec) || (spec.source().custom() && spec.source().has_tree_sha256()) || !spec.patches().empty() ||
         !spec.toolchain_patches().empty();
}

std::vector<std::string> StoredInputs(const v1::Spec& spec) {
  std::vector<std::string> digests = {spec.source().wheel_sha256(), spec.source().tree_sha256()};
  std::erase(digests, "");
  absl::c_copy(spec.patches(), std::back_inserter(digests));
  absl::c_copy(spec.toolchain_patches(), std::back_inserter(digests));
  return digests;
}

bool IsCommitId(absl::string_view ref) {
  return ref.size() == 40 && ref.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

bool IsPinned(const v1::Spec& spec) {
  return spec.source().git().ref().empty() && absl::c_all_of(spec.pip(), [](const std::string& requirement) {
           const std::optional<GitRequirement> git = GitRequirement::Parse(requirement);
           return !git || IsCommitId(git->ref);
         });
}

std::string VariantId(v1::Spec spec) {
  spec.clear_python();
  return SpecId(spec);
}

std::string FamilyId(v1::Spec spec) {
  spec.clear_caps();
  spec.clear_isa();
  return SpecId(spec);
}

}  // namespace wheelfarm
