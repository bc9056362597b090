#include "coordinator/artifacts/wheel_repository.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/net/url.h"
#include "common/spec/cuda_runtime.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/audit_records.h"
#include "coordinator/db/download_records.h"

namespace wheelfarm {
namespace {

void AddCaveats(v1::Wheel& wheel) {
  if (const v1::Check* failed = FailedCheck(wheel.report())) {
    wheel.add_caveats(absl::StrCat("failed its ", failed->name(), " check"));
  } else if (wheel.state() != v1::Wheel::PUBLISHED) {
    wheel.add_caveats(FormatEnumName(v1::Wheel::State_Name(wheel.state())) +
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

absl::Status WheelIsGone(const v1::Wheel& wheel, absl::StatusCode code, absl::string_view how) {
  return {code, absl::StrCat("wheel ", wheel.id(), " ", how, "; 'wheelfarm rebuild ", wheel.id(), "' builds it again")};
}

}  // namespace

std::vector<std::string> TrustArguments(const std::string& public_url) {
  const std::optional<Url> url = Url::Parse(public_url);
  if (!url || url->is_https || url->address.IsLoopback()) return {};
  const absl::string_view rest = absl::StripPrefix(public_url, "http://");  // pip compares the host as it is written.
  return {"--trusted-host", std::string(rest.substr(0, rest.find('/')))};
}

void AddPipLinks(const std::string& public_url, v1::Wheel& wheel) {
  wheel.set_url(absl::StrCat(public_url, "/variants/", wheel.variant(), "/files/", UrlEscape(wheel.filename())));
  wheel.set_index_url(absl::StrCat(public_url, "/variants/", wheel.variant(), "/simple/"));
  if (wheel.state() == v1::Wheel::YANKED) return;
  const std::string package = WithExtra(wheel.spec().package(), wheel.extra());
  // Dependencies come from pip's usual index. It cannot supply the wheel itself: public indexes take no local labels.
  std::vector<std::string> words = {"pip", "install"};
  if (!wheel.superseded())
    words.insert(words.end(), {wheel.has_dependencies() ? "--extra-index-url" : "--index-url", wheel.index_url()});
  absl::c_move(TrustArguments(public_url), std::back_inserter(words));
  words.push_back(wheel.superseded() ? absl::StrCat(package, " @ ", wheel.url(), "#sha256=", wheel.file().sha256())
                                     : absl::StrCat(package, "==", wheel.version()));
  for (const std::string& requirement : ExtraPipArguments(wheel)) words.push_back(requirement);
  wheel.set_pip_command(ShellCommand(words));
}

void WheelRepository::AddDerivedFields(v1::Wheel& wheel) const {
  if (options_.require_gpu_check && IsOnIndex(wheel) && AwaitsGpuCheck(wheel)) wheel.set_state(v1::Wheel::WITHHELD);
  AddCaveats(wheel);
  for (v1::Check& check : *wheel.mutable_report()->mutable_checks()) {
    // The detail may quote the code. Those who may read that find it with the job.
    if (wheel.is_private() && check.result() == v1::Check::FAILED) check.clear_detail();
  }
  if (IsOnIndex(wheel)) AddPipLinks(options_.public_url, wheel);
}

void WheelRepository::AddDerivedFields(v1::Job& job) const {
  if (job.has_wheel()) AddDerivedFields(*job.mutable_wheel());
}

absl::StatusOr<v1::Wheel> WheelRepository::Get(const std::string& name) const {
  int64_t job_id = 0;
  ASSIGN_OR_RETURN(v1::Wheel wheel,
                   RE2::FullMatch(name, R"(job-(\d+))", &job_id) ? WheelMadeBy(job_id) : FindWheel(database_, name));
  AddDerivedFields(wheel);
  return wheel;
}

absl::StatusOr<v1::ListWheelsResponse> WheelRepository::List(const v1::ListWheelsRequest& request) const {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::FromRequest(request.page_size(), request.page_token()));
  ASSIGN_OR_RETURN(SqlFilter filter, FilterSpecs(request.filter(), catalog_));
  filter = RestrictToPackage(std::move(filter), request.package());
  if (!request.all()) filter = RestrictToPipIndex(std::move(filter), options_.require_gpu_check);
  ASSIGN_OR_RETURN(v1::ListWheelsResponse response, ListWheels(database_, filter, page));
  for (v1::Wheel& wheel : *response.mutable_wheels()) AddDerivedFields(wheel);
  return response;
}

absl::StatusOr<std::vector<v1::Wheel>> WheelRepository::OnIndexOf(const std::string& variant) const {
  ASSIGN_OR_RETURN(std::vector<v1::Wheel> wheels, WheelsOfVariant(database_, variant));
  for (v1::Wheel& wheel : wheels) AddDerivedFields(wheel);
  std::erase_if(wheels, [](const v1::Wheel& wheel) { return !IsOnIndex(wheel); });
  return wheels;
}

absl::StatusOr<std::vector<WheelCount>> WheelRepository::CountOnIndex(const v1::Request& filter) const {
  ASSIGN_OR_RETURN(SqlFilter terms, FilterSpecs(filter, catalog_));
  return CountWheels(database_, RestrictToPipIndex(std::move(terms), options_.require_gpu_check));
}

absl::StatusOr<v1::Wheel> WheelRepository::Pin(const v1::MarkWheelRequest& request) const {
  return Update(request.wheel(), [&](v1::Wheel& wheel) {
    wheel.set_pinned(!request.undo());
    return absl::OkStatus();
  });
}

bool MayYank(const Caller& caller, const v1::Wheel& wheel) {
  const bool is_own = caller.role == v1::Token::SUBMITTER && caller.name == wheel.owner();
  return caller.is_administrator() ||
         (is_own && (wheel.state() != v1::Wheel::YANKED || wheel.yanked_by() == caller.name));
}

absl::StatusOr<v1::Wheel> WheelRepository::Yank(const Caller& caller, const v1::MarkWheelRequest& request) const {
  const absl::StatusOr<v1::Wheel> found = Get(request.wheel());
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
  RETURN_IF_ERROR(RunAudited(database_, {caller, request.undo() ? "unyank" : "yank", "wheel " + request.wheel()},
                             [&] { return Update(request.wheel(), change).status(); }));
  return Get(request.wheel());
}

absl::StatusOr<Fd> WheelRepository::OpenFileOf(const v1::Wheel& wheel, const std::string& sha256) const {
  if (wheel.state() == v1::Wheel::REMOVED && sha256 != wheel.provenance_sha256())
    return WheelIsGone(wheel, absl::StatusCode::kNotFound, absl::StrCat("was removed (", wheel.reason(), ")"));
  absl::StatusOr<Fd> file = blobs_.OpenBlob(sha256);
  if (!absl::IsNotFound(file.status())) return file;
  return WheelIsGone(wheel, absl::StatusCode::kNotFound, "has lost a file, as 'wheelfarm admin fsck' will show");
}

absl::StatusOr<Fd> WheelRepository::OpenProvenance(const Caller& caller, const v1::Wheel& wheel) const {
  RETURN_IF_ERROR(CheckMayReadCode(database_, caller, wheel));
  return OpenFileOf(wheel, wheel.provenance_sha256());
}

absl::Status WheelRepository::CheckMayDownload(const Caller& caller, const v1::Wheel& wheel) const {
  if (IsOnIndex(wheel)) return absl::OkStatus();
  RETURN_IF_ERROR(WithContext(tokens_.Require(Permission::kSubmit, caller), "that wheel is on no index"));
  return CheckMayReadCode(database_, caller, wheel);
}

absl::StatusOr<Fd> WheelRepository::StartDownload(const Caller& caller, const v1::Wheel& wheel) const {
  ASSIGN_OR_RETURN(Fd file, OpenFileOf(wheel, wheel.file().sha256()));
  RETURN_IF_ERROR(CheckMayDownload(caller, wheel));
  RecordDownload(caller, wheel);
  return file;
}

void WheelRepository::RecordDownload(const Caller& caller, const v1::Wheel& wheel, const std::string& machine) const {
  RecordUse(wheel);
  InsertDownload(database_, caller, wheel, machine, absl::Now()).IgnoreError();
}

absl::StatusOr<v1::ListDownloadsResponse> WheelRepository::ListDownloads(v1::ListDownloadsRequest request) const {
  if (!request.wheel().empty()) {
    ASSIGN_OR_RETURN(const v1::Wheel wheel, Get(request.wheel()));
    request.set_wheel(wheel.id());
  }
  return ReadDownloads(database_, request);
}

void WheelRepository::RecordUse(const v1::Wheel& wheel) const {
  const absl::Time now = absl::Now();
  if (!IsOnIndex(wheel) || now - FromTimestamp(wheel.use_time()) < absl::Hours(1)) return;
  const auto renew = [&](v1::Wheel& stored) {
    *stored.mutable_use_time() = ToTimestamp(now);
    return absl::OkStatus();
  };
  database_.Write([&](Sqlite& sqlite) { return UpdateWheel(sqlite, wheel.id(), renew); }).IgnoreError();
}

absl::StatusOr<v1::Wheel> WheelRepository::WheelMadeBy(int64_t job_id) const {
  ASSIGN_OR_RETURN(v1::Job job, queue_.GetJob(job_id));
  if (job.has_wheel()) return job.wheel();
  if (KindOf(job) == JobKind::kGpuCheck) return FindWheel(database_, job.gpu_check_of());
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
  RETURN_IF_ERROR(Redact(database_, Caller(), job));
  wheel.set_is_private(job.is_private());
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.has_report()) *wheel.mutable_report() = attempt.report();
  }
  return wheel;
}

absl::StatusOr<v1::Wheel> WheelRepository::Update(const std::string& name,
                                                  absl::FunctionRef<absl::Status(v1::Wheel&)> change) const {
  ASSIGN_OR_RETURN(const v1::Wheel found, Get(name));
  if (!found.has_create_time())
    return absl::FailedPreconditionError("that wheel was never published; download it with 'wheelfarm get' to keep it");
  RETURN_IF_ERROR(database_.Write([&](Sqlite& sqlite) {
    return UpdateWheel(sqlite, found.id(), [&](v1::Wheel& wheel) {
      return wheel.state() == v1::Wheel::REMOVED
                 ? WheelIsGone(wheel, absl::StatusCode::kFailedPrecondition, "was removed")
                 : change(wheel);
    });
  }));
  return Get(found.id());
}

}  // namespace wheelfarm
