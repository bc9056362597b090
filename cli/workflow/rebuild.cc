#include "cli/workflow/rebuild.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/json_util.h>

#include <iostream>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/resolver/resolve.h"
#include "common/spec/identity.h"
#include "standards/slsa.pb.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxProvenanceBytes = 300 << 20;

std::string ResourceDigest(const slsa::Resource& resource, const std::string& algorithm) {
  const auto found = resource.digest().find(algorithm);
  return found == resource.digest().end() ? "" : found->second;
}

absl::StatusOr<slsa::Statement> ReadProvenance(const fs::path& path) {
  const auto invalid = [&](absl::string_view reason) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), " is not a wheel's provenance (", PrintableLine(reason, 200),
                     "); name a file from 'wheelfarm get --provenance', or a wheel's id"));
  };
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxProvenanceBytes);
  if (!bytes.ok()) return invalid(bytes.status().message());
  slsa::Statement statement;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (const auto read = google::protobuf::util::JsonStringToMessage(DecodeTextFile(*bytes), &statement, options);
      !read.ok())
    return invalid(read.message().ToString());
  if (statement.subject_size() != 1 ||
      !absl::StartsWith(statement.predicate().build_definition().build_type(), "urn:wheelfarm:"))
    return invalid("Wheelfarm did not write it");
  return statement;
}

absl::StatusOr<slsa::Statement> FetchProvenance(const v1::Wheel& wheel, const FarmSession& farm) {
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  const absl::Status status = farm.client().DownloadProvenance(wheel, scratch.path() / "provenance");
  // If the provenance is lost, the wheel's job still records nearly everything.
  if (absl::IsNotFound(status) || absl::IsDataLoss(status)) return slsa::Statement();
  RETURN_IF_ERROR(status);
  return ReadProvenance(scratch.path() / "provenance");
}

std::string SourceCommit(const slsa::Statement& statement) {
  const auto& inputs = statement.predicate().build_definition().resolved_dependencies();
  return inputs.empty() ? "" : ResourceDigest(inputs[0], "gitCommit");
}

absl::StatusOr<v1::SubmitRequest> RequestFromProvenance(const slsa::Statement& statement, const FarmSession& farm) {
  const slsa::BuildDefinition& definition = statement.predicate().build_definition();
  if (!definition.external_parameters().has_request())
    return absl::FailedPreconditionError("that wheel was imported, not built; import it again");
  v1::SubmitRequest request;
  *request.mutable_request() = definition.external_parameters().request();
  request.set_force(true);
  request.set_commit(SourceCommit(statement));
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, farm.client().Plan(request.request()));
  RETURN_IF_ERROR(CheckNotRefused(plan));
  if (plan.spec_id() != definition.internal_parameters().spec_id())
    std::cerr << "warning: this farm's catalog makes another spec of the request, so the wheel may differ\n";
  for (const slsa::Resource& input : definition.resolved_dependencies()) {
    if (input.content().empty()) continue;
    ASSIGN_OR_RETURN(const std::string stored,
                     farm.client().UploadBytes([&](ByteSink sink) { return sink(input.content()); }));
    if (stored != ResourceDigest(input, "sha256"))
      return absl::InvalidArgumentError(
          absl::StrCat("the provenance's ", Quoted(input.name()), " does not match its digest; get the file again"));
  }
  return request;
}

}  // namespace

absl::StatusOr<SubmitFunction> PrepareRebuild(const std::string& target, const FarmSession& farm) {
  const bool is_wheel = absl::EndsWith(target, ".whl");
  const bool is_provenance = !is_wheel && (PathExists(target) || absl::EndsWith(target, ".json"));
  slsa::Statement statement;
  std::string name = is_wheel ? fs::path(target).filename().string() : target;
  if (is_provenance) {
    ASSIGN_OR_RETURN(statement, ReadProvenance(target));
    name = ResourceDigest(statement.subject(0), "sha256").substr(0, 12);
  }
  const absl::StatusOr<v1::Wheel> wheel = farm.client().GetWheel(PrintableLine(name));
  if (!is_provenance || !absl::IsNotFound(wheel.status())) RETURN_IF_ERROR(wheel.status());
  if (!is_provenance) {
    ASSIGN_OR_RETURN(statement, FetchProvenance(*wheel, farm));
  }
  // The patches of a removed wheel's job may have gone with it.
  if (!wheel.ok() || (wheel->state() == v1::Wheel::REMOVED && statement.has_predicate())) {
    ASSIGN_OR_RETURN(const v1::SubmitRequest request, RequestFromProvenance(statement, farm));
    return [&farm, request]() -> absl::StatusOr<v1::SubmitResponse> {
      absl::StatusOr<v1::SubmitResponse> response = farm.client().Submit(request);
      if (!absl::IsNotFound(response.status())) return response;
      return absl::FailedPreconditionError(
          "the wheel came from a local tree or a patch over 1 MiB, which this farm lacks; build it from those files");
    };
  }
  v1::RetryJobRequest request;
  request.set_job_id(wheel->job_id());
  request.set_force(true);
  request.set_commit(SourceCommit(statement));
  return [&farm, request] { return farm.client().RetryJob(request); };
}

}  // namespace wheelfarm
