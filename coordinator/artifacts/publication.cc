#include "coordinator/artifacts/publication.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/parts.h"
#include "common/catalog/version.h"
#include "common/checks/report.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "common/wheel/wheel_file.h"
#include "standards/slsa.pb.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxCarriedBytes = 1 << 20;

slsa::Resource SlsaResource(const std::string& name, const char* algorithm, const std::string& digest) {
  slsa::Resource resource;
  resource.set_name(name);
  if (!digest.empty()) (*resource.mutable_digest())[algorithm] = digest;
  return resource;
}

// Returns the request with each value that can change over time replaced by what it stood for.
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
    first = SlsaResource("source", "gitCommit", build.commit());
    first.set_uri(absl::StrCat("git+", git.url(), "@", git.tag().empty() ? git.commit() : "refs/tags/" + git.tag()));
  } else {
    first = SlsaResource(IsImport(spec) ? "imported wheel" : "source", "sha256",
                         source.tree_sha256() + source.wheel_sha256());
  }
  for (const auto& [kind, digests] :
       {std::pair{"patch ", &spec.patches()}, {"toolchain patch ", &spec.toolchain_patches()}}) {
    for (int i = 0; i < digests->size(); ++i) {
      ASSIGN_OR_RETURN(const fs::path path, blobs.Find(digests->Get(i)));
      slsa::Resource& patch = *definition.add_resolved_dependencies() =
          SlsaResource(absl::StrCat(kind, i + 1), "sha256", digests->Get(i));
      patch.set_content(ReadFile(path, kMaxCarriedBytes).value_or(""));
    }
  }
  for (const v1::StoredLayer& layer : build.layers()) {
    if (layer.part() == layer_part::kSource) continue;
    slsa::Resource& resource = *definition.add_resolved_dependencies() =
        SlsaResource(absl::StrCat(layer.part(), " layer ", layer.version()), "sha256", layer.sha256());
    (*resource.mutable_annotations())["origin"] = layer.origin();
  }
  return absl::OkStatus();
}

// Returns SLSA v1 provenance, in JSON, for the wheel that the job's last attempt has just made. It carries the patches
// up to 1 MiB each, so that another farm can build the wheel again.
absl::StatusOr<std::string> Provenance(const v1::Job& job, const v1::KeptWheel& wheel, const v1::BuildRecord& build,
                                       const BlobStore& blobs, absl::Time now) {
  const v1::Attempt& attempt = *job.attempts().rbegin();
  slsa::Statement statement;
  statement.set_type("https://in-toto.io/Statement/v1");
  statement.set_predicate_type("https://slsa.dev/provenance/v1");
  *statement.add_subject() = SlsaResource(wheel.filename(), "sha256", wheel.file().sha256());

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

}  // namespace

absl::Status KeepWheel(Scheduler& scheduler, const BlobStore& blobs, const v1::KeepWheelRequest& request) {
  ASSIGN_OR_RETURN(const v1::Job job, scheduler.reader().JobOfAttempt(request.attempt_id()));
  if (job.has_kept_wheel() && job.kept_wheel().file().sha256() == request.sha256()) return absl::OkStatus();
  if (job.has_kept_wheel() || KindOf(job) == JobKind::kPreflight)
    return absl::InvalidArgumentError("the job is to keep no such wheel");
  const absl::StatusOr<fs::path> path = blobs.Touch(request.sha256());
  if (!path.ok()) return absl::InvalidArgumentError("the wheel was not uploaded");
  v1::KeptWheel kept;
  ASSIGN_OR_RETURN(const Fd file, OpenFile(*path, O_RDONLY));
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  kept.mutable_file()->set_sha256(request.sha256());
  kept.mutable_file()->set_size_bytes(size);
  kept.set_glibc(PrintableLine(request.glibc(), 20));
  const absl::StatusOr<WheelFile> wheel = WheelFile::Open(*path);
  kept.set_filename(wheel.ok() ? wheel->info.Filename() : absl::StrCat("job-", job.id(), ".whl"));
  ASSIGN_OR_RETURN(const std::string provenance, Provenance(job, kept, request.build(), blobs, absl::Now()));
  ASSIGN_OR_RETURN(*kept.mutable_provenance_sha256(), blobs.Put(provenance));
  return scheduler.KeepWheel(request.attempt_id(), kept);
}

absl::StatusOr<v1::Wheel> ValidateForPublish(const v1::Job& job, const v1::FinishAttemptRequest& result,
                                             const BlobStore& blobs, bool has_lab_test) {
  RETURN_IF_ERROR(CheckProven(result.report()));
  if (const v1::Check* lab = FindCheck(result.report(), kLabCheck);
      has_lab_test && (lab == nullptr || lab->result() != v1::Check::PASSED))
    return absl::InvalidArgumentError("the lab's own test was not run; upgrade the worker, and retry the job");
  for (const char* name : ChecksFor(job.spec())) {
    if (FindCheck(result.report(), name) == nullptr)
      return absl::InvalidArgumentError("the report is silent on a check; upgrade the worker");
  }
  if (const v1::Check* model = FindCheck(result.report(), kModelCheck);
      model != nullptr && model->result() != v1::Check::PASSED)
    return absl::InvalidArgumentError("the report does not show that a model trains");
  const v1::KeptWheel& kept = job.kept_wheel();
  const absl::StatusOr<fs::path> path = blobs.Find(kept.file().sha256());
  if (!path.ok()) return absl::InvalidArgumentError("the job has no kept wheel");
  ASSIGN_OR_RETURN(const WheelFile file, WheelFile::Open(*path));
  const WheelInfo& info = file.info;
  RETURN_IF_ERROR(CheckMatchesSpec(info, job.spec()));
  if (info.version != info.PublicVersion() + "+" + job.variant() || info.build_tag != BuildTag(job.build_number())) {
    return absl::InvalidArgumentError(info.Filename() + " lacks the job's label or build tag");
  }
  v1::Wheel wheel;
  wheel.set_id(kept.file().sha256().substr(0, 12));
  wheel.set_filename(info.Filename());
  wheel.set_version(info.version);
  *wheel.mutable_file() = kept.file();
  wheel.set_provenance_sha256(kept.provenance_sha256());
  ASSIGN_OR_RETURN(*wheel.mutable_metadata_sha256(), blobs.Put(file.metadata));
  wheel.set_requires_python(info.requires_python);
  wheel.set_extra(ExtraToInstall(info, job.spec()));
  wheel.set_has_dependencies(info.has_dependencies || !wheel.extra().empty());
  wheel.set_declares_limits(absl::c_all_of(RequirementsToDeclare(info, job.spec()),
                                           [&](const std::string& needed) { return file.Requires(needed); }));
  *wheel.mutable_requirements() = result.requirements();
  *wheel.mutable_requirements()->mutable_isa() = job.spec().isa();
  if (!job.spec().cudnn().empty() && !IsImport(job.spec()))
    wheel.mutable_requirements()->set_cudnn(VersionPrefix(job.spec().cudnn(), 2));
  return wheel;
}

}  // namespace wheelfarm
