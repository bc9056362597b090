#include "coordinator/dashboard/request_form.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format_wheelhouse.h"
#include "common/machine/profile.h"
#include "common/resolver/resolve.h"
#include "common/spec/patch.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxMachineInLink = 2000;
constexpr int kMaxNotesInLink = 8;

constexpr std::pair<const char*, const char*> kLabels[] = {{"tf", "TensorFlow"},
                                                           {"sample", "The sample"},
                                                           {"source", "Git URL"},
                                                           {"ref", "Branch, tag or commit"},
                                                           {"cuda", "CUDA"},
                                                           {"cudnn", "cuDNN"},
                                                           {"nccl", "NCCL"},
                                                           {"caps", "GPUs"},
                                                           {"isa", "CPU features"},
                                                           {"python", "Python"},
                                                           {"bazel-flag", "Bazel flags"},
                                                           {"bazel", "Bazel"},
                                                           {"compiler", "Compiler"},
                                                           {"glibc", "Oldest glibc"},
                                                           {"toolchain-patch", "Toolchain patches"},
                                                           {"toolchain", "Toolchain"},
                                                           {"config", "Bazel configs"},
                                                           {"feature", "Features"},
                                                           {"pip", "Requirements"},
                                                           {"patch", "Patches"},
                                                           {"for", "For a machine"},
                                                           {"machine-names", "Named machine"},
                                                           {"priority", "Priority"},
                                                           {"force", "Build again"},
                                                           {"preflight", "Only try it"}};

absl::Status ReadPatches(const HttpFields& fields, const std::string& name,
                         google::protobuf::RepeatedPtrField<v1::Patch>& patches,
                         std::map<std::string, std::string>& texts) {
  for (const HttpField& field : fields) {
    if (field.name != "carried_" + name) continue;
    const std::pair<std::string, std::string> words =
        absl::StrSplit(PrintableLine(field.value, 400), absl::MaxSplits(' ', 1));
    v1::Patch& patch = *patches.Add();
    patch.set_sha256(words.first);
    patch.set_name(words.second);
  }
  const int carried = patches.size();
  for (const HttpField& field : fields) {
    if (field.name != name || field.filename.empty()) continue;
    const std::string filename = PrintableLine(field.filename, 300);
    ASSIGN_OR_RETURN(std::string text, CleanPatch(DecodeTextFile(field.value), filename));
    const auto end = patches.begin() + carried;
    const auto same = std::find_if(
        patches.begin(), end, [&](const v1::Patch& patch) { return fs::path(patch.name()).filename() == filename; });
    v1::Patch& patch = same == end ? *patches.Add() : *same;
    patch.set_name(filename);
    patch.set_sha256(Sha256Hex(text));
    texts[patch.sha256()] = std::move(text);
  }
  return absl::OkStatus();
}

Views Findings(const google::protobuf::RepeatedPtrField<v1::Finding>& findings) {
  Views views;
  for (const v1::Finding& finding : findings)
    views.push_back({{"field", FieldLabel(finding.flag())},
                     {"text", WithFormLabels(finding.message())},
                     {"valid", finding.valid()}});
  return views;
}

std::string CommandFor(const v1::PlanResponse& plan, const v1::SubmitRequest& submission) {
  std::string command = "wheelfarm build " + plan.flags();
  for (const HttpField& field : FieldsOf(submission)) {
    if (field.value.empty()) continue;
    if (field.name == "force" || field.name == "preflight") absl::StrAppend(&command, " --", field.name);
    if (field.name == "priority") absl::StrAppend(&command, " --priority ", field.value);
  }
  return command;
}

}  // namespace

absl::StatusOr<RequestForm> RequestForm::Read(const HttpFields& fields, const Catalog& catalog) {
  RequestForm form;
  RETURN_IF_ERROR(FillFromFields(
      WithoutFields(fields, {"form_secret", "patch", "toolchain_patch", "carried_patch", "carried_toolchain_patch"}),
      catalog, form.submission));
  v1::Request& request = *form.submission.mutable_request();
  RETURN_IF_ERROR(ReadPatches(fields, "patch", *request.mutable_patch(), form.patches));
  RETURN_IF_ERROR(ReadPatches(fields, "toolchain_patch", *request.mutable_toolchain_patch(), form.patches));
  return form;
}

HttpFields TypedFields(const HttpFields& fields) {
  HttpFields typed = WithoutFields(fields, {"form_secret", "patch", "toolchain_patch"});
  for (HttpField& field : typed) {
    // The form then says that it cannot read this, where no text at all would give a verdict for another request.
    if (field.name == "machine" && field.value.size() > kMaxMachineInLink)
      field.value = "# Paste the machine's text again.";
  }
  // The browser keeps the files, and the link names them.
  for (const HttpField& file : fields) {
    if (file.filename.empty() || (file.name != "patch" && file.name != "toolchain_patch")) continue;
    const std::string name = PrintableLine(file.filename, 300);
    const std::string text = CleanPatch(DecodeTextFile(file.value), name).value_or(file.value);
    std::erase_if(typed, [&](const HttpField& field) {
      return field.name == "carried_" + file.name && field.value.ends_with(" " + name);
    });
    typed.push_back({"carried_" + file.name, Sha256Hex(text) + " " + name});
  }
  return typed;
}

HttpFields FieldsOf(const v1::Request& request) {
  const google::protobuf::Reflection& reader = *v1::Request::GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> set;
  reader.ListFields(request, &set);
  HttpFields fields = {{"sample", request.sample() ? "true" : ""}};
  for (const google::protobuf::FieldDescriptor* field : set) {
    if (field->type() != google::protobuf::FieldDescriptor::TYPE_STRING) continue;
    std::string value = field->is_repeated() ? "" : reader.GetString(request, field);
    for (int index = 0; field->is_repeated() && index < reader.FieldSize(request, field); ++index)
      absl::StrAppend(&value, index == 0 ? "" : "\n", reader.GetRepeatedString(request, field, index));
    fields.push_back({field->name(), value});
  }
  for (const v1::Patch& patch : request.patch())
    fields.push_back({"carried_patch", patch.sha256() + " " + patch.name()});
  for (const v1::Patch& patch : request.toolchain_patch())
    fields.push_back({"carried_toolchain_patch", patch.sha256() + " " + patch.name()});
  for (const v1::Machine& machine : request.machines()) {
    const std::string profile = FormatProfile(machine);
    fields.push_back(
        {"machine", profile.substr(profile.find('\n') + 1)});  // Its first line is a comment for the command.
    for (int index = 0; index < std::min(machine.notes_size(), kMaxNotesInLink); ++index)
      fields.push_back({"machine_note", PrintableLine(machine.notes(index), 200)});
  }
  return fields;
}

HttpFields FieldsOf(const v1::SubmitRequest& submission) {
  HttpFields fields = FieldsOf(submission.request());
  const v1::Asker::Priority priority = submission.priority();
  const bool is_usual = priority == v1::Asker::PRIORITY_UNSPECIFIED || priority == v1::Asker::NORMAL;
  fields.insert(fields.end(), {{"force", submission.force() ? "true" : ""},
                               {"preflight", submission.preflight() ? "true" : ""},
                               {"priority", is_usual ? "" : FormatEnumName(v1::Asker::Priority_Name(priority))}});
  return fields;
}

std::string FieldLabel(const std::string& flag) {
  const auto* found = absl::c_find_if(kLabels, [&](const auto& entry) {
    return absl::StrReplaceAll(flag, {{"_", "-"}}) == entry.first;
  });
  return found == std::end(kLabels) ? flag : found->second;
}

std::string WithFormLabels(std::string message) {
  // What the user typed is in quotes, and stays as it is.
  static const RE2 kQuotedOrFlag(R"((\B'[^']*'\B)|(^|[ (])--([a-z-]+)($|[^=\w]))");
  std::string words;
  std::array<re2::StringPiece, 5> parts;
  std::size_t done = 0;
  while (kQuotedOrFlag.Match(message, done, message.size(), RE2::UNANCHORED, parts.data(), parts.size())) {
    const std::string flag(parts[3]);
    const bool is_field = !flag.empty() && FieldLabel(flag) != flag;
    const std::size_t end = (flag.empty() ? parts[0] : parts[3]).end() - message.data();
    words += message.substr(done, end - done - (is_field ? flag.size() + 2 : 0));
    if (is_field) absl::StrAppend(&words, "\u201c", FieldLabel(flag), "\u201d");
    done = end;
  }
  return words + message.substr(done);
}

std::string FormatRequest(const v1::Request& request) {
  std::vector<std::string> parts;
  for (const HttpField& field : FieldsOf(request)) {
    const std::string label = FieldLabel(field.name);
    if (label == field.name || field.value.empty()) continue;
    parts.push_back(field.name == "sample" ? label
                                           : absl::StrCat(label, " ", absl::StrReplaceAll(field.value, {{"\n", " "}})));
  }
  if (!request.patch().empty() || !request.toolchain_patch().empty()) parts.emplace_back("with the same patches");
  if (!request.machines().empty()) parts.emplace_back("for the same machine");
  return absl::StrJoin(parts, ", ");
}

View VerdictView(const v1::PlanResponse& plan, const v1::SubmitRequest& submission) {
  View view = {{"verdict", plan.verdict()},
               {"conflicts", Findings(plan.conflicts())},
               {"warnings", Findings(plan.warnings())},
               {"can_work", plan.verdict() != kRefuse},
               {"command", plan.verdict() == kRefuse ? "" : CommandFor(plan, submission)}};
  if (plan.has_official()) {
    std::vector<std::string> lines = FormatOfficialWheel(plan.official());
    for (std::string& line : lines) line = Capitalize(line) + ".";
    view["official"] = Views{View{{"text", absl::StrJoin(lines, " ")}, {"command", plan.official().pip_command()}}};
  }
  if (plan.has_nearest()) {
    v1::SubmitRequest nearest = submission;
    *nearest.mutable_request() = plan.nearest();
    view.insert({{"nearest", FormatRequest(plan.nearest())}, {"nearest_query", QueryOf(FieldsOf(nearest))}});
  }
  return view;
}

}  // namespace wheelfarm
