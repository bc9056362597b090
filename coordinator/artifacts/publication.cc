#include "coordinator/artifacts/publication.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/checks/report.h"
#include "common/spec/identity.h"
#include "coordinator/artifacts/provenance.h"

namespace wheelfarm {

absl::Status KeepWheel(const Services& farm, const v1::KeepWheelRequest& request) {
  ASSIGN_OR_RETURN(const v1::Job job, farm.scheduler.JobOfAttempt(request.attempt_id()));
  if (job.has_kept_wheel() && job.kept_wheel().file().sha256() == request.sha256()) return absl::OkStatus();
  if (job.has_kept_wheel() || job.preflight()) return absl::InvalidArgumentError("the job is to keep no such wheel");
  const absl::StatusOr<fs::path> path = farm.blobs.Touch(request.sha256());
  if (!path.ok()) return absl::InvalidArgumentError("the wheel was not uploaded");
  v1::KeptWheel kept;
  ASSIGN_OR_RETURN(const Fd file, OpenFile(*path, O_RDONLY));
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  kept.mutable_file()->set_sha256(request.sha256());
  kept.mutable_file()->set_size_bytes(size);
  kept.set_glibc(PrintableLine(request.glibc(), 20));
  const absl::StatusOr<WheelFile> wheel = WheelFile::Open(*path);
  kept.set_filename(wheel.ok() ? wheel->info.Filename() : absl::StrCat("job-", job.id(), ".whl"));
  ASSIGN_OR_RETURN(const std::string provenance, Provenance(job, kept, request.build(), farm.blobs, absl::Now()));
  ASSIGN_OR_RETURN(*kept.mutable_provenance_sha256(), farm.blobs.Put(provenance));
  return farm.scheduler.KeepWheel(request.attempt_id(), kept);
}

absl::StatusOr<v1::Wheel> ValidateForPublish(const v1::Job& job, const v1::FinishAttemptRequest& result,
                                             const BlobStore& blobs) {
  RETURN_IF_ERROR(CheckProven(result.report()));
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
  *wheel.mutable_requirements() = result.requirements();
  *wheel.mutable_requirements()->mutable_isa() = job.spec().isa();
  if (!job.spec().cudnn().empty() && !IsImport(job.spec()))
    wheel.mutable_requirements()->set_cudnn(VersionPrefix(job.spec().cudnn(), 2));
  return wheel;
}

}  // namespace wheelfarm
