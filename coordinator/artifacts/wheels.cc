#include "coordinator/artifacts/wheels.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/net/address.h"
#include "common/spec/cuda_runtime.h"
#include "common/spec/identity.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/wheel_records.h"

namespace wheelfarm {
namespace {

void AddCaveats(v1::Wheel& wheel) {
  if (const v1::Check* failed = FailedCheck(wheel.report())) {
    wheel.add_caveats(absl::StrCat("failed its ", failed->name(), " check"));
  } else if (wheel.state() != v1::Wheel::PUBLISHED) {
    wheel.add_caveats(EnumWord(v1::Wheel::State_Name(wheel.state())) +
                      (wheel.reason().empty() ? "" : ": " + wheel.reason()));
  }
  if (!wheel.owner().empty())
    wheel.add_caveats(IsImport(wheel.spec()) ? "imported by " + wheel.owner() : wheel.owner() + "'s own build");
  if (wheel.state() == v1::Wheel::UNPROVEN || wheel.state() == v1::Wheel::REMOVED) return;
  if (AwaitsGpuCheck(wheel)) wheel.add_caveats(kNotRunOnGpu);
  if (const v1::Check* check = FindCheck(wheel.report(), kEmulationCheck);
      check != nullptr && check->result() == v1::Check::NOT_RUN)
    wheel.add_caveats("not run under qemu");
  if (const v1::CudaRuntime& cuda = wheel.spec().cuda_runtime(); cuda.packages().empty() && !cuda.libraries().empty())
    wheel.add_caveats(FormatCudaRuntime(wheel.spec()));
  if (const int count = wheel.requirements().lacking_libraries_size(); count > 0)
    wheel.add_caveats(absl::StrCat("needs ", count, count == 1 ? " library" : " libraries", " that it does not carry"));
}

absl::StatusOr<v1::Wheel> WheelMadeBy(const Services& farm, int64_t job_id) {
  ASSIGN_OR_RETURN(v1::Job job, farm.scheduler.GetJob(job_id));
  if (job.has_wheel()) return job.wheel();
  if (!job.gpu_check_of().empty()) return FindWheel(farm.database, job.gpu_check_of());
  if (!job.has_kept_wheel())
    return absl::NotFoundError(absl::StrCat("job ", job_id, " has made no wheel, or that is no longer kept"));
  v1::Wheel wheel;
  wheel.set_id(absl::StrCat("job-", job_id));
  wheel.set_state(v1::Wheel::UNPROVEN);
  wheel.set_filename(job.kept_wheel().filename());
  *wheel.mutable_file() = job.kept_wheel().file();
  wheel.set_provenance_sha256(job.kept_wheel().provenance_sha256());
  wheel.set_variant(job.variant());
  wheel.set_spec_id(job.spec_id());
  *wheel.mutable_spec() = job.spec();
  wheel.set_job_id(job_id);
  RETURN_IF_ERROR(Redact(farm.database, Caller(), job));
  wheel.set_is_private(job.is_private());
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.has_report()) *wheel.mutable_report() = attempt.report();
  }
  return wheel;
}

absl::Status Gone(const v1::Wheel& wheel, absl::StatusCode code, absl::string_view how) {
  return {code, absl::StrCat("wheel ", wheel.id(), " ", how, "; 'wheelfarm rebuild ", wheel.id(), "' builds it again")};
}

absl::StatusOr<v1::Wheel> Mark(const Services& farm, const std::string& name,
                               absl::FunctionRef<absl::Status(v1::Wheel&)> change) {
  ASSIGN_OR_RETURN(const v1::Wheel found, GetWheel(farm, name));
  if (!found.has_create_time())
    return absl::FailedPreconditionError("that wheel was never published; download it with 'wheelfarm get' to keep it");
  RETURN_IF_ERROR(farm.database.Write([&](Sqlite& sqlite) {
    return ChangeWheel(sqlite, found.id(), [&](v1::Wheel& wheel) {
      return wheel.state() == v1::Wheel::REMOVED ? Gone(wheel, absl::StatusCode::kFailedPrecondition, "was removed")
                                                 : change(wheel);
    });
  }));
  return GetWheel(farm, found.id());
}

}  // namespace

void AddPipLinks(const std::string& public_url, v1::Wheel& wheel) {
  static const RE2 kPlainHttp("http://([^/]+).*");
  wheel.set_index_url(absl::StrCat(public_url, "/variants/", wheel.variant(), "/simple/"));
  if (wheel.state() == v1::Wheel::YANKED) return;
  const std::string package = WithExtra(wheel.spec().package(), wheel.extra());
  // Dependencies come from pip's usual index. It cannot supply the wheel itself: public indexes take no local labels.
  std::vector<std::string> words = {"pip", "install"};
  if (!wheel.superseded())
    words.insert(words.end(), {wheel.has_dependencies() ? "--extra-index-url" : "--index-url", wheel.index_url()});
  if (std::string authority; RE2::FullMatch(public_url, kPlainHttp, &authority)) {
    const absl::StatusOr<HostPort> address = HostPort::Parse(authority, 80);
    if (address.ok() && !address->IsLoopback()) words.insert(words.end(), {"--trusted-host", authority});
  }
  words.push_back(wheel.superseded()
                      ? absl::StrCat(package, " @ ", public_url, "/variants/", wheel.variant(), "/files/",
                                     UrlEscaped(wheel.filename()), "#sha256=", wheel.file().sha256())
                      : absl::StrCat(package, "==", wheel.version()));
  for (const std::string& requirement : RequirementsBeside(wheel)) words.push_back(requirement);
  wheel.set_pip_command(ShellCommand(words));
}

void AddDerivedFields(const Services& farm, v1::Wheel& wheel) {
  if (farm.config.require_gpu_check && IsOnIndex(wheel) && AwaitsGpuCheck(wheel)) wheel.set_state(v1::Wheel::WITHHELD);
  AddCaveats(wheel);
  for (v1::Check& check : *wheel.mutable_report()->mutable_checks()) {
    // It may quote the code. Those who may read that find it with the job.
    if (wheel.is_private() && check.result() == v1::Check::FAILED) check.clear_detail();
  }
  if (IsOnIndex(wheel)) AddPipLinks(farm.public_url, wheel);
}

void AddDerivedFields(const Services& farm, v1::Job& job) {
  if (job.has_wheel()) AddDerivedFields(farm, *job.mutable_wheel());
}

absl::StatusOr<v1::Wheel> GetWheel(const Services& farm, const std::string& name) {
  int64_t job_id = 0;
  ASSIGN_OR_RETURN(v1::Wheel wheel, RE2::FullMatch(name, R"(job-(\d+))", &job_id) ? WheelMadeBy(farm, job_id)
                                                                                  : FindWheel(farm.database, name));
  AddDerivedFields(farm, wheel);
  return wheel;
}

absl::StatusOr<v1::ListWheelsResponse> ListWheels(const Services& farm, const v1::ListWheelsRequest& request) {
  ASSIGN_OR_RETURN(const Page page, Page::FromRequest(request.page_size(), request.page_token()));
  ASSIGN_OR_RETURN(SqlFilter filter, FilterSpecs(request.filter(), farm.catalog));
  if (!request.package().empty()) {
    filter.terms += " AND specs.package = ?";
    filter.values.emplace_back(request.package());
  }
  if (!request.all()) filter = OnlyOnIndex(std::move(filter), farm.config.require_gpu_check);
  ASSIGN_OR_RETURN(v1::ListWheelsResponse response, ListWheels(farm.database, filter, page));
  for (v1::Wheel& wheel : *response.mutable_wheels()) AddDerivedFields(farm, wheel);
  return response;
}

absl::StatusOr<v1::Wheel> PinWheel(const Services& farm, const v1::MarkWheelRequest& request) {
  return Mark(farm, request.wheel(), [&](v1::Wheel& wheel) {
    wheel.set_pinned(!request.undo());
    return absl::OkStatus();
  });
}

bool MayYank(const Caller& caller, const v1::Wheel& wheel) {
  const bool is_own = caller.role == v1::Token::SUBMITTER && caller.name == wheel.owner();
  return caller.is_administrator() ||
         (is_own && (wheel.state() != v1::Wheel::YANKED || wheel.yanked_by() == caller.name));
}

absl::StatusOr<v1::Wheel> YankWheel(const Services& farm, const Caller& caller, const v1::MarkWheelRequest& request) {
  const absl::StatusOr<v1::Wheel> found = GetWheel(farm, request.wheel());
  if (!caller.is_administrator()) RETURN_IF_ERROR(found.status());
  if (found.ok() && !MayYank(caller, *found)) {
    return absl::PermissionDeniedError(absl::StrCat(
        caller.name,
        " may not do that; a submitter can yank only their own builds and imports, and undo only their own yanks"));
  }
  const auto change = [&](v1::Wheel& wheel) {
    if (!IsOnIndex(wheel)) return absl::FailedPreconditionError("that wheel failed a check, and stays off every index");
    wheel.set_state(request.undo() ? v1::Wheel::PUBLISHED : v1::Wheel::YANKED);
    wheel.set_yanked_by(request.undo() ? "" : caller.name);
    wheel.set_reason(request.undo()             ? ""
                     : request.reason().empty() ? "no reason was given"
                                                : PrintableLine(request.reason(), 300));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Audited(farm.database, {caller, request.undo() ? "unyank" : "yank", "wheel " + request.wheel()},
                          [&] { return Mark(farm, request.wheel(), change).status(); }));
  return GetWheel(farm, request.wheel());
}

absl::StatusOr<Fd> OpenFileOf(const Services& farm, const v1::Wheel& wheel, const std::string& sha256) {
  if (wheel.state() == v1::Wheel::REMOVED && sha256 != wheel.provenance_sha256())
    return Gone(wheel, absl::StatusCode::kNotFound, absl::StrCat("was removed (", wheel.reason(), ")"));
  absl::StatusOr<Fd> file = farm.blobs.OpenBlob(sha256);
  if (!absl::IsNotFound(file.status())) return file;
  return Gone(wheel, absl::StatusCode::kNotFound, "has lost a file, as 'wheelfarm admin fsck' will show");
}

absl::StatusOr<Fd> OpenProvenance(const Services& farm, const Caller& caller, const v1::Wheel& wheel) {
  RETURN_IF_ERROR(CheckMayReadCode(farm.database, caller, wheel));
  return OpenFileOf(farm, wheel, wheel.provenance_sha256());
}

absl::Status CheckMayDownload(const Services& farm, const Caller& caller, const v1::Wheel& wheel) {
  if (IsOnIndex(wheel)) return absl::OkStatus();
  RETURN_IF_ERROR(WithContext(farm.tokens.Require(Permission::kSubmit, caller), "that wheel is on no index"));
  return CheckMayReadCode(farm.database, caller, wheel);
}

absl::StatusOr<Fd> StartDownload(const Services& farm, const Caller& caller, const v1::Wheel& wheel) {
  ASSIGN_OR_RETURN(Fd file, OpenFileOf(farm, wheel, wheel.file().sha256()));
  RETURN_IF_ERROR(CheckMayDownload(farm, caller, wheel));
  RecordDownload(farm, wheel);
  return file;
}

void RecordDownload(const Services& farm, const v1::Wheel& wheel) {
  const absl::Time now = absl::Now();
  if (!IsOnIndex(wheel) || now - FromTimestamp(wheel.use_time()) < absl::Hours(1)) return;
  const auto renew = [&](v1::Wheel& stored) {
    *stored.mutable_use_time() = ToTimestamp(now);
    return absl::OkStatus();
  };
  farm.database.Write([&](Sqlite& sqlite) { return ChangeWheel(sqlite, wheel.id(), renew); }).IgnoreError();
}

}  // namespace wheelfarm
