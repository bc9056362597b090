#include "coordinator/artifacts/provenance.h"

#include <absl/strings/str_cat.h>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/spec/identity.h"
#include "standards/slsa.pb.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxCarriedBytes = 1 << 20;

slsa::Resource Named(const std::string& name, const char* algorithm, const std::string& digest) {
  slsa::Resource resource;
  resource.set_name(name);
  if (!digest.empty()) (*resource.mutable_digest())[algorithm] = digest;
  return resource;
}

// What may move with time is replaced by what it stood for.
v1::Request PinnedRequest(const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  v1::Request request = job.request();
  if (!spec.source().custom()) request.set_tf(spec.version());
  if (!spec.source().git().commit().empty()) request.set_ref(spec.source().git().commit());
  request.set_python(spec.python());
  *request.mutable_pip() = spec.pip();
  return request;
}

absl::Status AddInputs(const v1::Spec& spec, const v1::BuildRecord& build, const BlobStore& blobs,
                       slsa::BuildDefinition& definition) {
  const v1::Source& source = spec.source();
  slsa::Resource& first = *definition.add_resolved_dependencies();
  if (source.has_git()) {
    const v1::Source::Git& git = source.git();
    first = Named("source", "gitCommit", build.commit());
    first.set_uri(absl::StrCat("git+", git.url(), "@", git.tag().empty() ? git.commit() : "refs/tags/" + git.tag()));
  } else {
    first = Named(IsImport(spec) ? "imported wheel" : "source", "sha256", source.tree_sha256() + source.wheel_sha256());
  }
  for (const auto& [kind, digests] :
       {std::pair{"patch ", &spec.patches()}, {"toolchain patch ", &spec.toolchain_patches()}}) {
    for (int i = 0; i < digests->size(); ++i) {
      ASSIGN_OR_RETURN(const fs::path path, blobs.Find(digests->Get(i)));
      slsa::Resource& patch = *definition.add_resolved_dependencies() =
          Named(absl::StrCat(kind, i + 1), "sha256", digests->Get(i));
      patch.set_content(ReadFile(path, kMaxCarriedBytes).value_or(""));
    }
  }
  for (const v1::StoredLayer& layer : build.layers()) {
    if (layer.part() == "source") continue;
    slsa::Resource& resource = *definition.add_resolved_dependencies() =
        Named(absl::StrCat(layer.part(), " layer ", layer.version()), "sha256", layer.sha256());
    (*resource.mutable_annotations())["origin"] = layer.origin();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> Provenance(const v1::Job& job, const v1::KeptWheel& wheel, const v1::BuildRecord& build,
                                       const BlobStore& blobs, absl::Time now) {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  slsa::Statement statement;
  statement.set_type("https://in-toto.io/Statement/v1");
  statement.set_predicate_type("https://slsa.dev/provenance/v1");
  *statement.add_subject() = Named(wheel.filename(), "sha256", wheel.file().sha256());

  slsa::BuildDefinition& definition = *statement.mutable_predicate()->mutable_build_definition();
  definition.set_build_type(IsImport(job.spec()) ? "urn:wheelfarm:import:v1" : "urn:wheelfarm:build:v1");
  slsa::BuildDefinition::External& external = *definition.mutable_external_parameters();
  if (job.has_request()) *external.mutable_request() = PinnedRequest(job);
  slsa::BuildDefinition::Internal& internal = *definition.mutable_internal_parameters();
  internal.set_spec_id(job.spec_id());
  *internal.mutable_spec() = job.spec();
  *internal.mutable_toolchain() = build.toolchain();
  internal.set_toolchain_fingerprint(attempt.toolchain_fingerprint());
  *internal.mutable_environment() = build.environment();
  *internal.mutable_commands() = build.commands();
  RETURN_IF_ERROR(AddInputs(job.spec(), build, blobs, definition));

  slsa::RunDetails& run = *statement.mutable_predicate()->mutable_run_details();
  run.mutable_builder()->set_id("urn:wheelfarm:worker:" + attempt.worker_name());
  auto& versions = *run.mutable_builder()->mutable_version();
  versions["wheelfarm-coordinator"] = WHEELFARM_VERSION;
  versions["wheelfarm-worker"] = build.worker_version();
  run.mutable_metadata()->set_invocation_id(
      absl::StrCat("job-", job.id(), "/attempt-", attempt.number(), "/", attempt.id()));
  run.mutable_metadata()->mutable_started_on()->set_seconds(attempt.start_time().seconds());
  run.mutable_metadata()->mutable_finished_on()->set_seconds(absl::ToUnixSeconds(now));
  return StandardJson(statement);
}

}  // namespace wheelfarm
