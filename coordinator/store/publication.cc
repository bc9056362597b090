#include "coordinator/store/publication.h"

#include "common/base/status.h"
#include "common/wheel/report.h"

namespace wheelfarm {

absl::StatusOr<v1::Wheel> ExamineForPublication(const v1::Job& job, const std::string& sha256, const v1::Report& report,
                                                const BlobStore& blobs) {
  RETURN_IF_ERROR(CheckProven(report));
  const absl::StatusOr<fs::path> path = blobs.Find(sha256);
  if (!path.ok()) return absl::InvalidArgumentError("the wheel was not uploaded");
  ASSIGN_OR_RETURN(const WheelInfo info, ReadWheelInfo(*path));
  RETURN_IF_ERROR(CheckMatchesSpec(info, job.spec()));
  if (info.version != info.PublicVersion() + "+" + job.variant() || info.build_tag != BuildTag(job.build_number())) {
    return absl::InvalidArgumentError(info.Filename() + " lacks the job's label or build tag");
  }
  ASSIGN_OR_RETURN(const Fd file, blobs.OpenBlob(sha256));
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  v1::Wheel wheel;
  wheel.set_id(sha256.substr(0, 12));
  wheel.set_filename(info.Filename());
  wheel.set_version(info.version);
  wheel.mutable_file()->set_sha256(sha256);
  wheel.mutable_file()->set_size_bytes(size);
  wheel.set_requires_python(info.requires_python);
  wheel.set_has_dependencies(info.has_dependencies);
  return wheel;
}

}  // namespace wheelfarm
