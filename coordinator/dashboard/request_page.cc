// The request form, its verdict, and submitting it.
#include <absl/strings/str_cat.h>

#include "common/base/text.h"
#include "common/resolver/resolve.h"
#include "coordinator/api/queries.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/db/disk_space.h"
#include "coordinator/http/fields.h"
#include "coordinator/submit/submitter.h"

namespace wheelfarm {
namespace {

// Returns the names of the patches that a link has named, and whose files have to be chosen again.
absl::StatusOr<std::vector<std::string>> MissingPatches(const RequestPages& pages, const WebCall& call,
                                                        const RequestForm& form) {
  std::vector<std::string> names;
  for (const auto* patches : {&form.submission.request().patch(), &form.submission.request().toolchain_patch()}) {
    for (const v1::Patch& patch : *patches) {
      if (form.patches.contains(patch.sha256())) continue;
      ASSIGN_OR_RETURN(const bool may_use, MayUseFile(pages.database, call.caller, patch.sha256()));
      if (!may_use || !pages.blobs.Find(patch.sha256()).ok()) names.push_back(patch.name());
    }
  }
  return names;
}

absl::Status AddVerdict(const RequestPages& pages, const WebCall& call, const RequestForm& form, View& view) {
  const v1::Request& request = form.submission.request();
  if (request.tf().empty() && !request.sample() && request.source().empty() && request.machines().empty() &&
      request.machine_names().empty())
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, pages.planner.Plan(request));
  ASSIGN_OR_RETURN(const std::vector<std::string> missing, MissingPatches(pages, call, form));
  view.merge(VerdictView(plan, form.submission));
  view.insert({{"headline", plan.verdict() == kRefuse ? "This cannot work"
                            : plan.verdict() == kWarn ? "This may work"
                                                      : "This can be built"},
               {"lacking_patches", JoinWithAnd(missing)}});
  for (const std::string& note : plan.notes())
    view["notes"].list.push_back({{"text", Capitalize(WithFormLabels(note))}});
  for (const v1::PlannedFix& fix : plan.fixes())
    view["fixes"].list.push_back({{"text", fix.name() + ": " + fix.why()}});
  Views facts = SpecFacts(plan.spec());
  for (const v1::PlannedPart& part : plan.parts()) {
    if (part.must_be_supplied())
      AddFact(facts, "To be supplied", absl::StrCat(part.part(), " ", part.version(), ": ", part.origin()));
  }
  view["facts"] = facts;
  return absl::OkStatus();
}

void AddChoices(const RequestPages& pages, const WebCall& call, View& view) {
  const Catalog& catalog = pages.planner.catalog();
  std::vector<std::string> releases;
  for (const Release& release : catalog.FindProject(kDefaultProject)->releases)
    releases.insert(releases.begin(), release.latest);
  std::vector<std::string> gpus;
  for (const GpuKind& kind : catalog.gpus) gpus.insert(gpus.begin(), kind.names.begin(), kind.names.end());
  view.insert({{"releases", Texts(releases)}, {"gpus", Texts(gpus)}});
  for (const auto& [part, versions] : catalog.versions)
    view[part + "_versions"] = Texts(std::vector(versions.rbegin(), versions.rend()));
  for (const char* word : {"normal", "low", "high"})
    view["priorities"].list.push_back({{"text", word}, {"is_chosen", FieldValue(call.fields, "priority") == word}});
}

// Adds the fields that may occur several times.
void AddRepeated(const HttpFields& fields, View& view) {
  for (const HttpField& field : fields) {
    if (field.name == "machine" && !field.value.empty()) view["machines"].list.push_back({{"text", field.value}});
    if (!field.name.starts_with("carried_")) continue;
    view["carried"].list.push_back({{"field", field.name},
                                    {"value", field.value},
                                    {"name", field.value.substr(field.value.find(' ') + 1)},
                                    {"kind", field.name == "carried_patch" ? "patch" : "toolchain patch"}});
  }
}

// `refusal` is why the request was not submitted, if that was tried.
absl::StatusOr<HttpResponse> ShowForm(const RequestPages& pages, const WebCall& call, const absl::Status& refusal) {
  const absl::StatusOr<RequestForm> form = RequestForm::Read(call.fields, pages.planner.catalog());
  const HttpFields fields = form.ok() ? FieldsOf(form->submission) : TypedFields(call.fields);
  const std::string link = "request" + QueryOf(fields);
  View view = {{"link", link}, {"next_in_url", UrlEscape(link)}};
  absl::Status problem = refusal;
  problem.Update(form.ok() ? AddVerdict(pages, call, *form, view) : form.status());
  if (!refusal.ok()) std::tie(view["verdict"], view["headline"]) = std::pair(kRefuse, "This was not submitted");
  // A refused plan gives its reasons itself.
  if (view["conflicts"].list.empty())
    view["problem"] = Capitalize(WithFormLabels(PrintableLine(problem.message(), 6000)));
  view["has_more"] = !QueryOf(WithoutFields(fields, {"tf", "sample", "cuda", "caps", "isa", "native_isa", "python",
                                                     "machine", "machine_note", "machine_names", "priority"}))
                          .empty();
  AddChoices(pages, call, view);
  AddTyped(call.fields, view);
  AddRepeated(call.fields, view);
  ASSIGN_OR_RETURN(HttpResponse page, pages.frame.Show(call, "request", "Request a wheel", std::move(view)));
  page.status = HttpStatusFor(refusal.code());
  return page;
}

absl::Status StorePatch(const RequestPages& pages, const WebCall& call, const std::string& text) {
  RETURN_IF_ERROR(pages.source_policy.CheckMaySendCode(call.caller));
  const auto store = [&](UploadQuota::Charge charge) -> absl::StatusOr<v1::Blob> {
    RETURN_IF_ERROR(CheckFreeSpace(pages.blobs.scratch(), text.size()));
    RETURN_IF_ERROR(charge(std::ssize(text)));
    ASSIGN_OR_RETURN(BlobStore::Writer writer, pages.blobs.StartWriting(std::ssize(text)));
    RETURN_IF_ERROR(writer.Write(text));
    return writer.Commit();
  };
  return pages.uploads.Receive(call.caller, store).status();
}

absl::StatusOr<v1::SubmitResponse> SubmitForm(const RequestPages& pages, const WebCall& call) {
  ASSIGN_OR_RETURN(const RequestForm form, RequestForm::Read(call.fields, pages.planner.catalog()));
  for (const auto& [sha256, text] : form.patches) RETURN_IF_ERROR(StorePatch(pages, call, text));
  return pages.submitter.Submit(call.caller, form.submission);
}

}  // namespace

absl::StatusOr<HttpResponse> RequestPages::Show(const WebCall& call) const {
  return ShowForm(*this, call, absl::OkStatus());
}

absl::StatusOr<HttpResponse> RequestPages::Submit(const WebCall& call) const {
  const absl::StatusOr<v1::SubmitResponse> response = SubmitForm(*this, call);
  return response.ok() ? GoTo(call, JobLink(*response)) : ShowForm(*this, call, response.status());
}

}  // namespace wheelfarm
